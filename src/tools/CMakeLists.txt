find_package(nlohmann_json REQUIRED)

thaw_library(tools PUBLIC thaw_api thaw_vision PRIVATE thaw_ops thaw_cpu nlohmann_json::nlohmann_json)
