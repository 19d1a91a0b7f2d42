find_package(nlohmann_json REQUIRED)

thaw_library(vision PUBLIC thaw_codecs thaw_ir PRIVATE thaw_lower nlohmann_json::nlohmann_json)
