# The concurrency tests under ThreadSanitizer, for `make tsan`. Only the code that shares anything between threads
# is compiled again; its objects take the place of their twins in the ordinary libraries.

set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB sources CONFIGURE_DEPENDS ${src}/base/*.cc ${src}/ir/*.cc ${src}/runtime/*.cc ${src}/cpu/*.cc
     ${src}/cpu/kernels/*.cc ${src}/api/*.cc ${CMAKE_CURRENT_LIST_DIR}/*.cc)
add_executable(tsan_test EXCLUDE_FROM_ALL ${sources} ${src}/ops/custom.cc ${src}/ops/variable.cc
               base/thread_pool_test.cc)
target_include_directories(tsan_test PRIVATE ${PROJECT_SOURCE_DIR}/tests/cpp)
target_compile_definitions(tsan_test PRIVATE CHECKOUT="${PROJECT_SOURCE_DIR}" THAW_VERSION="${PROJECT_VERSION}")
target_compile_options(tsan_test PRIVATE -fsanitize=thread -O1 -g1)
target_link_options(tsan_test PRIVATE -fsanitize=thread)
target_link_libraries(tsan_test PRIVATE thaw_api thaw_formats thaw_cpu GTest::gmock GTest::gtest_main)
set_target_properties(tsan_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
