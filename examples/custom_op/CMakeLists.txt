cmake_minimum_required(VERSION 3.22)
project(soft_shrink LANGUAGES CXX)

find_package(thaw 0.1 REQUIRED)

add_executable(soft_shrink soft_shrink.cc)
target_link_libraries(soft_shrink PRIVATE thaw::thaw)
