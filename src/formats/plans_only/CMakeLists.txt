thaw_library(plans_only PUBLIC thaw_ir)
