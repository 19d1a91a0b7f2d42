find_package(CLI11 REQUIRED)

add_executable(thaw arguments.cc commands.cc drawings.cc main.cc output.cc)
target_link_libraries(thaw PRIVATE thaw_tools CLI11::CLI11)
set_target_properties(thaw PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# CLI11 is slow to optimise, and runs once.
set_source_files_properties(arguments.cc PROPERTIES COMPILE_OPTIONS -Og)
