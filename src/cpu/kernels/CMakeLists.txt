find_package(PkgConfig REQUIRED)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)

# simd/ holds the innermost loops, compiled once for each instruction set; the blocking around them, once.
thaw_library(kernels PUBLIC thaw_base PkgConfig::highway)
file(GLOB simd_sources CONFIGURE_DEPENDS simd/*.cc)
target_sources(thaw_kernels PRIVATE ${simd_sources})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # Highway marks its NEON functions +crypto, and GCC cannot inline them into an implicit constructor, which lacks
  # that mark. The kernels use no such instruction, so they still run on a CPU without them.
  target_compile_options(thaw_kernels PRIVATE -march=armv8-a+crypto)
endif()
