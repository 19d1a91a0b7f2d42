add_subdirectory(tensorflow)
add_subdirectory(keras)
thaw_library(formats PUBLIC thaw_tensorflow)
