thaw_library(export PUBLIC thaw_lower thaw_rewrite)
