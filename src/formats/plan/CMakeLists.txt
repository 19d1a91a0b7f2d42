find_package(Protobuf REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

add_library(thaw_plan_proto STATIC plan.proto)
protobuf_generate(TARGET thaw_plan_proto IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(thaw_plan_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(thaw_plan_proto PRIVATE -O1)
target_link_libraries(thaw_plan_proto PUBLIC protobuf::libprotobuf)

thaw_library(plan PUBLIC thaw_ops PRIVATE thaw_formats_common thaw_plan_proto PkgConfig::xxhash)
set_source_files_properties(container.cc PROPERTIES COMPILE_DEFINITIONS THAW_VERSION="${PROJECT_VERSION}")
