find_package(pugixml REQUIRED GLOBAL)

thaw_library(openvino PUBLIC thaw_base pugixml::pugixml)
add_subdirectory(reader)
add_subdirectory(writer)
