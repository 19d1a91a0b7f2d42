thaw_library(rewrite PUBLIC thaw_ops)
