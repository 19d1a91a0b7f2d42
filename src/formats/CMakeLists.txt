add_subdirectory(common)
add_subdirectory(keras)
add_subdirectory(tensorflow)
thaw_library(formats PUBLIC thaw_tensorflow PRIVATE thaw_keras)
