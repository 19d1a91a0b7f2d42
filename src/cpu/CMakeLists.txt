thaw_library(cpu PUBLIC thaw_runtime)
