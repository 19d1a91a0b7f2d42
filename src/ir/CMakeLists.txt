thaw_library(ir PUBLIC thaw_base)
