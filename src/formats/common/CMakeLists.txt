thaw_library(formats_common PUBLIC thaw_ir PRIVATE thaw_rewrite)
