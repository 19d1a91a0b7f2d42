add_executable(overhead EXCLUDE_FROM_ALL overhead.cc)
target_link_libraries(overhead PRIVATE thaw_api thaw_formats)
set_target_properties(overhead PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
