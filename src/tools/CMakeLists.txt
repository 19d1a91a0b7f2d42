if(NOT TARGET thaw_api OR NOT EXISTS ${PROJECT_SOURCE_DIR}/src/ops/example.h)
  return()
endif()
find_package(nlohmann_json REQUIRED)

thaw_library(tools PUBLIC thaw_api thaw_vision PRIVATE thaw_ops thaw_cpu nlohmann_json::nlohmann_json)
