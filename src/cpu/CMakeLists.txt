add_subdirectory(kernels)
thaw_library(cpu PUBLIC thaw_runtime thaw_kernels)
