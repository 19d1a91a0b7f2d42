thaw_library(api PUBLIC thaw_formats thaw_plan thaw_runtime thaw_vision PRIVATE thaw_cpu)
target_include_directories(thaw_api PUBLIC ${PROJECT_SOURCE_DIR}/include)
set_source_files_properties(engine.cc PROPERTIES COMPILE_DEFINITIONS THAW_VERSION="${PROJECT_VERSION}")
