find_package(absl REQUIRED)
find_package(Boost REQUIRED CONFIG)
find_package(PkgConfig REQUIRED)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)

thaw_library(serve PUBLIC thaw_tools PRIVATE thaw_ops absl::strings Boost::headers PkgConfig::isal)

# The server carries its page, as a string.
file(READ page.html text)
file(CONFIGURE OUTPUT page.html.inc CONTENT "R\"page(@text@)page\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
set_source_files_properties(service.cc PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
