thaw_library(lower PUBLIC thaw_ops)
