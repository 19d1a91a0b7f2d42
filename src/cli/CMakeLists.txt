find_package(CLI11 REQUIRED)

thaw_library(cli PRIVATE thaw_tools thaw_serve CLI11::CLI11)
add_executable(thaw main.cc)
target_link_libraries(thaw PRIVATE thaw_cli)
install(TARGETS thaw)
set_target_properties(thaw PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# CLI11 is slow to optimise, and runs once.
set_source_files_properties(arguments.cc PROPERTIES COMPILE_OPTIONS -Og)
