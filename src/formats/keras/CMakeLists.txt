find_package(absl REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

thaw_library(keras PUBLIC thaw_formats_common thaw_lower PRIVATE thaw_codecs absl::strings nlohmann_json::nlohmann_json ZLIB::ZLIB)
file(GLOB hdf5_sources CONFIGURE_DEPENDS hdf5/*.cc)
target_sources(thaw_keras PRIVATE ${hdf5_sources})
