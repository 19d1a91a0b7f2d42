find_package(Eigen3 REQUIRED NO_MODULE)

thaw_library(ops PUBLIC thaw_ir PRIVATE thaw_codecs Eigen3::Eigen)
