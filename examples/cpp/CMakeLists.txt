cmake_minimum_required(VERSION 3.22)
project(detect LANGUAGES CXX)

find_package(thaw 0.1 REQUIRED)

add_executable(detect detect.cc)
target_link_libraries(detect PRIVATE thaw::thaw)

# The same program with the small library, which reads only the plans that `thaw convert` writes.
add_executable(detect_with_plan detect.cc)
target_link_libraries(detect_with_plan PRIVATE thaw::runtime)
