# The tests of the CUDA module, which need no GPU.

set(cuda_headers $<TARGET_PROPERTY:thaw_cuda,INCLUDE_DIRECTORIES>)
add_library(fake_nvidia OBJECT cuda/fake/nvidia.cc)
target_include_directories(fake_nvidia SYSTEM PRIVATE ${cuda_headers})
target_compile_options(fake_nvidia PRIVATE -O0)
set_target_properties(fake_nvidia PROPERTIES CXX_VISIBILITY_PRESET default)

thaw_test(cuda thaw_nvrtc thaw_base "$<FILTER:$<TARGET_OBJECTS:thaw_cuda>,INCLUDE,/(cudnn|driver)\\.cc>")
target_include_directories(cuda_test SYSTEM PRIVATE ${cuda_headers})
add_dependencies(cuda_test thaw_cuda)
get_target_property(nvidia_folders thaw_cuda INSTALL_RPATH)
set_target_properties(cuda_test PROPERTIES BUILD_RPATH "${nvidia_folders}")
set_source_files_properties(cuda/module_test.cc PROPERTIES COMPILE_DEFINITIONS THAW_VERSION="${PROJECT_VERSION}")

get_directory_property(cuda_major DIRECTORY ${PROJECT_SOURCE_DIR}/src/cuda DEFINITION CUDAToolkit_VERSION_MAJOR)
foreach(library cuda.so.1 cublasLt.so.${cuda_major} cudnn_graph.so.9)
  add_library(fake_${library} SHARED $<TARGET_OBJECTS:fake_nvidia>)
  set_target_properties(fake_${library} PROPERTIES OUTPUT_NAME ${library} SUFFIX "" LIBRARY_OUTPUT_DIRECTORY fake-nvidia)
  add_dependencies(cuda_test fake_${library})
endforeach()

set(write_loader ${CMAKE_CURRENT_LIST_DIR}/fake/write-loader)
add_custom_command(OUTPUT loader.cc COMMAND ${write_loader} ${CUDA_cuda_driver_LIBRARY} loader.cc DEPENDS ${write_loader})
add_library(fake_loader SHARED loader.cc)
target_compile_options(fake_loader PRIVATE -O0)
set_target_properties(fake_loader PROPERTIES OUTPUT_NAME cuda.so.1 SUFFIX "" LIBRARY_OUTPUT_DIRECTORY fake-loader
                      CXX_VISIBILITY_PRESET default)
add_dependencies(cuda_test fake_loader)
