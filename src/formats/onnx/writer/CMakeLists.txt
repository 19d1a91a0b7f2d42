thaw_library(onnx_writer PUBLIC thaw_export PRIVATE thaw_formats_common thaw_onnx thaw_onnx_proto)
set_source_files_properties(writer.cc PROPERTIES COMPILE_DEFINITIONS THAW_VERSION="${PROJECT_VERSION}")
