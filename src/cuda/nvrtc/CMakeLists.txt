# From a generated kernel's source to its binary. It needs no driver, so the tests link it too.

thaw_library(nvrtc PUBLIC thaw_base ${CMAKE_DL_LIBS})
target_sources(thaw_nvrtc PRIVATE ../library.cc)
target_include_directories(thaw_nvrtc SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_include_directories(thaw_nvrtc PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(thaw_nvrtc PRIVATE THAW_CUDA_MAJOR=${CUDAToolkit_VERSION_MAJOR})

set(headers "")
foreach(name body elements chain chain_functions)
  set(path ${PROJECT_SOURCE_DIR}/src/device/kernels/${name}.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  string(APPEND headers "{\"device/kernels/${name}.h\", R\"header(${text})header\"},\n")
endforeach()
file(CONFIGURE OUTPUT kernel_headers.inc CONTENT "@headers@" @ONLY)
