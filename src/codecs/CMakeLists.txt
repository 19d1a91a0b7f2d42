find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(Protobuf REQUIRED)
# Debian's CMake files for libzip need its command-line tools, which pkg-config does not.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)

thaw_library(codecs PUBLIC thaw_base PRIVATE JPEG::JPEG PNG::PNG PkgConfig::libzip protobuf::libprotobuf)
protobuf_generate(TARGET thaw_codecs PROTOS example.proto label_map.proto xla.proto)
target_include_directories(thaw_codecs SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
