# libthaw-cuda.so, which Thaw opens for --device cuda. Nothing links to it, and it links to none of NVIDIA's
# shared libraries.

find_package(CUDAToolkit 12.0 QUIET)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_ROOT}/include)
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR} ${CUDNN_ROOT}/lib)
if(NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT CUDAToolkit_FOUND)
  message(NOTICE "Thaw: without CUDA, as no toolkit of version 12 or later was found (set CUDAToolkit_ROOT)")
  return()
elseif(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(NOTICE "Thaw: without CUDA, as cuDNN 9 was not found (set CUDNN_ROOT)")
  return()
endif()
message(NOTICE "Thaw: with CUDA ${CUDAToolkit_VERSION}")

add_subdirectory(nvrtc)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/library\\.cc$") # part of thaw_nvrtc
add_library(thaw_cuda MODULE ${sources})
target_include_directories(thaw_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
target_compile_definitions(thaw_cuda PRIVATE THAW_CUDA_MAJOR=${CUDAToolkit_VERSION_MAJOR})
set_source_files_properties(device.cc PROPERTIES COMPILE_DEFINITIONS THAW_VERSION="${PROJECT_VERSION}")
target_link_libraries(thaw_cuda PRIVATE thaw_base thaw_nvrtc CUDA::cudart_static ${CMAKE_DL_LIBS})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# What it has thrown or made may outlive a dlclose.
target_link_options(thaw_cuda PRIVATE LINKER:--version-script=${exports},--no-undefined,-z,nodelete)

# All GPUs get their code from the PTX of the oldest, so the source is compiled once.
execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE known)
string(REGEX MATCHALL "sm_[0-9]+" codes "${known}")
set(THAW_CUDA_ARCHITECTURES "75;80;86;87;89;90;100;120" CACHE STRING "The GPUs that get code; all others get PTX")
list(JOIN THAW_CUDA_ARCHITECTURES "|" wanted)
list(FILTER codes INCLUDE REGEX "^sm_(${wanted})$")
list(APPEND codes compute_75)
list(JOIN codes "," codes)

# A command, because CMake's own support of CUDA takes seconds to configure and would give nvcc GCC's options.
file(GLOB kernels CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cu)
foreach(kernel ${kernels})
  set(object ${kernel}.o)
  add_custom_command(
    OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${object}
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin=${CMAKE_CXX_COMPILER} -std=c++20 -O2
            -DNDEBUG --gpu-architecture=compute_75 --gpu-code=${codes} -Xfatbin=-compress-all --fmad=false
            --ftz=true --expt-relaxed-constexpr -Xcompiler=-fPIC,-fvisibility=hidden,-fwrapv -I${PROJECT_SOURCE_DIR}/src
            -MD -MT ${object} -MF ${object}.d -o ${object} -c ${CMAKE_CURRENT_SOURCE_DIR}/${kernel}
    DEPENDS ${kernel} DEPFILE ${CMAKE_CURRENT_BINARY_DIR}/${object}.d VERBATIM)
  target_sources(thaw_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${object})
endforeach()

get_filename_component(cudnn_folder ${CUDNN_LIBRARY} DIRECTORY)
set(folders ${CUDAToolkit_LIBRARY_DIR} ${cudnn_folder})
set_target_properties(thaw_cuda PROPERTIES OUTPUT_NAME thaw-cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                      LINK_DEPENDS ${exports} BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${folders}")
if(SKBUILD)
  # Where NVIDIA's packages on PyPI put them; those of CUDA 12 have a folder each.
  set(folders cudnn cu${CUDAToolkit_VERSION_MAJOR} cublas cuda_nvrtc)
  list(TRANSFORM folders REPLACE ".+" "$ORIGIN/../nvidia/\\0/lib")
  set_target_properties(thaw_cuda PROPERTIES INSTALL_RPATH "${folders}")
  install(TARGETS thaw_cuda LIBRARY DESTINATION thaw COMPONENT wheel)
  add_dependencies(_thaw thaw_cuda)
else()
  install(TARGETS thaw_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  if(THAW_BUILD_PYTHON)
    add_custom_command(TARGET thaw_cuda POST_BUILD
                       COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:thaw_cuda> ${PROJECT_BINARY_DIR}/python/thaw)
  endif()
endif()
