thaw_library(device PUBLIC thaw_runtime thaw_vision PRIVATE thaw_cpu ${CMAKE_DL_LIBS})
file(GLOB choosers CONFIGURE_DEPENDS choosers/*.cc)
target_sources(thaw_device PRIVATE ${choosers})
# None of this touches elements in bulk, and the runtime-only library must stay small.
target_compile_options(thaw_device PRIVATE -Os)
set_source_files_properties(module.cc PROPERTIES COMPILE_DEFINITIONS THAW_VERSION="${PROJECT_VERSION}")
