# Whatever links this also links what reads other formats than plans: thaw_formats, or thaw_plans_only.
thaw_library(api PUBLIC thaw_formats_common thaw_plan thaw_device thaw_vision PRIVATE thaw_cpu thaw_precision)
target_include_directories(thaw_api PUBLIC ${PROJECT_SOURCE_DIR}/include)
set_source_files_properties(engine.cc PROPERTIES COMPILE_DEFINITIONS THAW_VERSION="${PROJECT_VERSION}")
