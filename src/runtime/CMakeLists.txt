thaw_library(runtime PUBLIC thaw_rewrite)
