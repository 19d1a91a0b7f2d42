find_package(nlohmann_json REQUIRED)

thaw_library(tools PUBLIC thaw_api thaw_formats thaw_vision PRIVATE thaw_ops thaw_cpu nlohmann_json::nlohmann_json)

file(GLOB nested_sources CONFIGURE_DEPENDS job/*.cc mo/*.cc verify/*.cc)
target_sources(thaw_tools PRIVATE ${nested_sources})

# The command carries the script that runs TensorFlow, as the name and the text of each file.
file(GLOB script_files CONFIGURE_DEPENDS verify/script/*.py)
foreach(path ${script_files})
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND script "{\"${name}\", R\"python(${text})python\"},\n")
endforeach()
file(CONFIGURE OUTPUT script.inc CONTENT "@script@" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script_files})
set_source_files_properties(verify/tensorflow_side.cc PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

# And the parts of the page that `inspect` writes.
target_sources(thaw_tools PRIVATE page/data.cc page/page.cc)
foreach(part page.html page.css scopes.js layout.js view.js page.js)
  file(READ page/${part} text)
  file(CONFIGURE OUTPUT ${part}.inc CONTENT "R\"part(@text@)part\"" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${part})
endforeach()
set_source_files_properties(page/page.cc PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
