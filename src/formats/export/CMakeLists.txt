thaw_library(export PUBLIC thaw_rewrite)
