# The shared libraries that are installed. They only link: the command and the Python module have the same objects.

include(CMakePackageConfigHelpers)

file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(exports.map.in exports.map @ONLY)

# lib<file_name>.so, which users know as thaw::<name>, with the importers of the library `formats`.
function(thaw_shared_library name file_name formats description)
  set(target lib${file_name})
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
  add_library(${target} SHARED $<TARGET_OBJECTS:thaw_api>)
  target_link_libraries(${target} PRIVATE thaw_api ${formats})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports},--no-undefined,--as-needed,--gc-sections)
  target_include_directories(${target} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_features(${target} INTERFACE cxx_std_20)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} OUTPUT_NAME ${file_name} LINK_DEPENDS ${exports}
                        VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  install(TARGETS ${target} EXPORT thaw)

  configure_file(thaw.pc.in ${file_name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${file_name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

thaw_shared_library(runtime thaw-runtime thaw_plans_only "Runs the plans that thaw convert writes")
if(NOT THAW_RUNTIME_ONLY)
  thaw_shared_library(thaw thaw thaw_formats "Runs TensorFlow and Keras models without TensorFlow")
endif()

install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/NOTICE TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/thaw)
install(EXPORT thaw NAMESPACE thaw:: FILE thawConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(thawConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/thawConfigVersion.cmake DESTINATION ${package_folder})
