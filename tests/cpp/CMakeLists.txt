find_package(GTest REQUIRED)
thaw_test(ops thaw_ops)
