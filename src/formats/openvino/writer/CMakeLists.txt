thaw_library(openvino_writer PUBLIC thaw_export PRIVATE thaw_codecs thaw_formats_common thaw_openvino)
set_source_files_properties(writer.cc PROPERTIES COMPILE_DEFINITIONS THAW_VERSION="${PROJECT_VERSION}")
