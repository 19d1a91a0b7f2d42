# The device that stands in for a GPU: as a library for the C++ tests, and as build/tests/cpp/libthaw-simulated.so.

thaw_library(simulated PUBLIC thaw_base PRIVATE thaw_ops)
target_include_directories(thaw_simulated PUBLIC ${PROJECT_SOURCE_DIR}/tests/cpp)

add_library(thaw_simulated_module MODULE main.cc)
target_link_libraries(thaw_simulated_module PRIVATE thaw_simulated)
target_link_options(thaw_simulated_module PRIVATE LINKER:--no-undefined)
set_target_properties(thaw_simulated_module PROPERTIES OUTPUT_NAME thaw-simulated
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cpp)
