cmake_minimum_required(VERSION 3.22)
project(thaw VERSION 0.1.0 LANGUAGES CXX)

option(THAW_BUILD_TESTS "Build the C++ tests" ON)

include(cmake/settings.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

# In dependency order: a folder may use only those before it.
add_subdirectory(src/base)
add_subdirectory(src/codecs)
add_subdirectory(src/ir)
add_subdirectory(src/ops)
add_subdirectory(src/lower)
add_subdirectory(src/rewrite)
add_subdirectory(src/formats)
add_subdirectory(src/vision)
add_subdirectory(src/runtime)
add_subdirectory(src/cpu)
add_subdirectory(src/api)
add_subdirectory(src/tools)
add_subdirectory(src/cli)
add_subdirectory(src/python)

if(THAW_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
