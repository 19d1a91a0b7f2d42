find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT nanobind_DIR)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/thaw)
nanobind_add_module(_thaw STABLE_ABI NB_DOMAIN thaw NB_SUPPRESS_WARNINGS NOSTRIP arrays.cc device_arrays.cc graphs.cc module.cc stopping.cc)
target_link_libraries(_thaw PRIVATE thaw_api thaw_formats)
# The C API is for those who dlopen the module, so nothing here would pull it out of the archive.
target_sources(_thaw PRIVATE $<TARGET_OBJECTS:thaw_api>)
# Other extensions in the process, TensorFlow above all, have the same symbols with other meanings.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(_thaw PRIVATE LINKER:--version-script=${exports})
set_target_properties(_thaw PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} LINK_DEPENDS ${exports})

set(folder ${CMAKE_CURRENT_SOURCE_DIR}/thaw)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${folder} thaw/*.py thaw/*.pyi thaw/*.c thaw/py.typed)
foreach(source ${sources})
  configure_file(thaw/${source} ${package}/${source} COPYONLY)
endforeach()

# The op for TensorFlow is compiled on the user's machine.
configure_file(${PROJECT_SOURCE_DIR}/include/thaw/thaw_c.h ${package}/compat/tensorrt/thaw_c.h COPYONLY)

if(SKBUILD)
  add_subdirectory(wheel)
endif()
