# Each target first installs what it lacks, from the lists in requirements/.
#
#   make               build/thaw, the shared libraries, and the Python package in build/python
#   make demo          draws a RetinaNet's boxes into build/demo.png, and prints the latency
#   make wheel         the wheel, in dist/; takes PYTHON=python3.12
#   make arm           the whole product for aarch64, in build/aarch64
#   make test          the tests, also of the wheel and the examples, and the linters
#   make quick         the C++ and Python tests alone
#   make slow          compares every family of keras.applications with Keras; takes minutes
#   make test-arm      the kernels' tests and the demo for aarch64, under qemu
#   make test-release  installs in every way, also into a bare Debian; takes minutes, and needs root
#   make gpu-check     packs all that a machine with a GPU needs to check Thaw, in dist/
#   make tsan          the concurrency tests under ThreadSanitizer
#   make sanitize      the unfolded corpus and the fuzzers' findings under AddressSanitizer and UBSan
#   make fuzz          runs each fuzzer for ten minutes; takes TARGETS="onnx keras" and DURATION=60
#   make lint          the linters alone
#   make format        formats the C++ and Python sources in place
#   make bench         compares Thaw with other engines; takes ARGS="--models resnet50 --threads 4"
#   make clean         removes all that was built

JOBS ?= $(shell nproc)
DURATION ?= 600

DEMO = demo/retinanet.h5 demo/shapes.png
ARM_THAW = qemu-aarch64 -L build/aarch64/sysroot build/aarch64/thaw
WHEEL_VENV = $(if $(PYTHON),build/venv-$(notdir $(PYTHON)),.venv)

.PHONY: all demo wheel arm test quick slow tsan sanitized sanitize fuzz test-arm test-release gpu-check lint format bench clean with-tests
.NOTPARALLEL:

# Configures and builds. The argument, ON or OFF, says whether that includes the C++ tests.
define build
cmake -S . -B build -G Ninja --log-level=WARNING -DTHAW_BUILD_TESTS=$(1) \
  -DPython_EXECUTABLE="$$(realpath .venv)/bin/python"
cmake --build build --parallel $(JOBS)
endef

all:
	@scripts/install build
	$(call build,OFF)

with-tests:
	@scripts/install build test
	$(call build,ON)

demo: all
	build/thaw run $(DEMO) --labels demo/classes.csv --draw build/demo.png
	build/thaw bench $(DEMO)
	@echo "The boxes are drawn in build/demo.png"

wheel:
	@VENV=$(WHEEL_VENV) scripts/install build wheel
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(WHEEL_VENV)/bin/python scripts/wheel

arm:
	@scripts/install build arm
	@scripts/arm-sysroot
	cmake -S . -B build/aarch64 -G Ninja --log-level=WARNING --toolchain cmake/aarch64.cmake \
	  -Dnanobind_DIR="$$(.venv/bin/python -m nanobind --cmake_dir)"
	cmake --build build/aarch64 --parallel $(JOBS) --target thaw _thaw libthaw libthaw-runtime

# Status 5 means that pytest selected nothing. The device's suite runs again with the cases that are sized for a GPU.
test: quick lint wheel
	.venv/bin/python -m pytest -m thorough || [ $$? = 5 ]
	.venv/bin/python -m pytest tests/release
	THAW_TEST_DEVICE=cuda THAW_CUDA_MODULE=build/tests/cpp/libthaw-simulated.so \
	  build/tests/cpp/device_test --gtest_brief=1
	@rm -rf build/chains && mkdir build/chains
	@THAW_RECORD_CHAINS="$(CURDIR)/build/chains" scripts/test-corpus
	@scripts/test-cuda12
	.venv/bin/python scripts/test-generated build/chains

quick: with-tests
	@scripts/test-quick

slow: with-tests
	.venv/bin/python -m pytest -m slow

# The demo's answers must be those of this machine's own build.
test-arm: all arm
	cmake --build build/aarch64 --parallel $(JOBS) --target cpu_test precision_test
	ctest --test-dir build/aarch64 --output-on-failure --tests-regex '^(cpu|precision)$$'
	build/thaw run $(DEMO) --detections boxes -o build/aarch64/native.npz
	$(ARM_THAW) verify $(DEMO) --detections boxes --against build/aarch64/native.npz
	$(ARM_THAW) run $(DEMO) --labels demo/classes.csv --draw build/aarch64/demo.png

test-release: with-tests wheel
	@scripts/install release
	.venv/bin/python -m pytest tests/release -m ''

gpu-check: with-tests
	.venv/bin/python scripts/pack-gpu-check

# GCC 12's ThreadSanitizer cannot start where addresses are as random as in recent kernels.
tsan: with-tests
	cmake --build build --parallel $(JOBS) --target tsan_test
	setarch -R build/tests/cpp/tsan_test --gtest_brief=1 --gtest_filter='-*Fork*'

sanitized:
	@scripts/install build test fuzz
	cmake -S . -B build/sanitize -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-19 \
	  -DTHAW_SANITIZE=ON -DTHAW_BUILD_PYTHON=OFF -DTHAW_BUILD_TESTS=OFF -DTHAW_BUILD_CUDA=OFF
	cmake --build build/sanitize --parallel $(JOBS) --target thaw thaw_fuzzer

sanitize: sanitized
	build/sanitize/fuzzer -malloc_limit_mb=256 tests/data/findings/*
	@scripts/test-corpus build/sanitize/thaw THAW_NO_FOLD=1

fuzz: sanitized build/sanitize/seeds
	scripts/fuzz --seconds $(DURATION) $(TARGETS)

# Only what the tests load matters here, not whether they pass.
build/sanitize/seeds: | with-tests
	-PYTHONPATH=tests/fuzz .venv/bin/python -m pytest -p seeds --seeds=$@.new -m 'not slow'
	mv $@.new $@

# clang-tidy needs the build's compile commands and generated headers.
lint: with-tests
	@scripts/install lint
	.venv/bin/python scripts/lint

format:
	@scripts/install lint
	.venv/bin/python scripts/lint --format

# The benchmark's environment is made from the build's Python, so that it can import the package.
bench: all
	@VENV=build/bench/venv PYTHON=.venv/bin/python scripts/install bench
	PYTHONPATH="$(CURDIR)/build/python" build/bench/venv/bin/python benchmarks/compare.py $(ARGS)

clean:
	rm -rf build build-*/ dist
