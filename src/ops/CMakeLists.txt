thaw_library(ops PUBLIC thaw_ir)
