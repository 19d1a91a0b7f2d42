add_subdirectory(common)
add_subdirectory(plan)
add_subdirectory(plans_only)
if(THAW_RUNTIME_ONLY)
  return()
endif()

add_subdirectory(export)
add_subdirectory(keras)
add_subdirectory(onnx)
add_subdirectory(openvino)
add_subdirectory(tensorflow)
thaw_library(formats PUBLIC thaw_tensorflow PRIVATE thaw_keras thaw_onnx_reader thaw_onnx_writer
             thaw_openvino thaw_openvino_reader thaw_openvino_writer)
