find_package(PkgConfig REQUIRED)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)

# simd/ holds the innermost loops, compiled once for each instruction set; the blocking around them, once.
thaw_library(kernels PUBLIC thaw_base PkgConfig::highway)
file(GLOB simd_sources CONFIGURE_DEPENDS simd/*.cc)
target_sources(thaw_kernels PRIVATE ${simd_sources})
