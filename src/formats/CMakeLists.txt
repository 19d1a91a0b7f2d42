add_subdirectory(tensorflow)
thaw_library(formats PUBLIC thaw_tensorflow)
