find_package(Eigen3 REQUIRED NO_MODULE)
find_package(absl REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(PkgConfig REQUIRED)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
find_library(FARMHASH farmhash REQUIRED)

thaw_library(ops PUBLIC thaw_ir
             PRIVATE thaw_codecs Eigen3::Eigen absl::strings absl::str_format ICU::uc PkgConfig::re2 ${FARMHASH})
# Eigen's decompositions take longer to compile at -O2, and no model spends its time in them.
set_source_files_properties(linalg.cc PROPERTIES COMPILE_OPTIONS -O1)
