find_package(Protobuf REQUIRED)

add_library(thaw_onnx_proto STATIC onnx_model.proto)
protobuf_generate(TARGET thaw_onnx_proto IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(thaw_onnx_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(thaw_onnx_proto PRIVATE -O1)
target_link_libraries(thaw_onnx_proto PUBLIC protobuf::libprotobuf)

thaw_library(onnx PUBLIC thaw_base)
add_subdirectory(reader)
add_subdirectory(writer)
