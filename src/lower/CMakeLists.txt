find_package(absl REQUIRED)

thaw_library(lower PUBLIC thaw_ops PRIVATE thaw_codecs absl::strings)
