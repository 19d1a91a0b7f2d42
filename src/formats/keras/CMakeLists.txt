find_package(absl REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hdf5 REQUIRED IMPORTED_TARGET hdf5)

thaw_library(keras PUBLIC thaw_formats_common thaw_lower PRIVATE thaw_codecs absl::strings nlohmann_json::nlohmann_json PkgConfig::hdf5)
