thaw_library(precision PUBLIC thaw_runtime)
