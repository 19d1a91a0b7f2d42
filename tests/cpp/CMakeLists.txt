find_package(GTest REQUIRED)
thaw_test(ops thaw_ops)

thaw_test(base thaw_base)
thaw_test(ir thaw_ops)
thaw_test(rewrite thaw_runtime)
thaw_test(runtime thaw_runtime)
thaw_test(cpu thaw_cpu)
set_tests_properties(rewrite runtime cpu PROPERTIES ENVIRONMENT THAW_VERIFY_IR=1)
