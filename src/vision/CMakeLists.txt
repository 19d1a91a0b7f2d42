find_package(nlohmann_json REQUIRED)

thaw_library(vision PUBLIC thaw_codecs PRIVATE nlohmann_json::nlohmann_json)
