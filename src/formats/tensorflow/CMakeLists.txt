find_package(Protobuf REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
find_library(LEVELDB leveldb REQUIRED)

# Generated code is kept apart, as it is large and gains little from optimisation beyond -O1.
file(GLOB schemas CONFIGURE_DEPENDS *.proto)
add_library(thaw_tensorflow_proto STATIC ${schemas})
protobuf_generate(TARGET thaw_tensorflow_proto IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(thaw_tensorflow_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(thaw_tensorflow_proto PRIVATE -O1)
target_link_libraries(thaw_tensorflow_proto PUBLIC protobuf::libprotobuf)

thaw_library(tensorflow PUBLIC thaw_formats_common thaw_lower thaw_rewrite PRIVATE thaw_codecs thaw_tensorflow_proto ${LEVELDB} PkgConfig::isal)
