# Each target first installs what it lacks, from the lists in requirements/.
#
#   make          build/thaw, and the Python package in build/python
#   make demo     draws a RetinaNet's boxes into build/demo.png, and prints the latency
#   make test     every test, and the linters
#   make quick    the C++ and Python tests alone
#   make slow     compares every family of keras.applications with Keras; takes minutes
#   make lint     the linters alone
#   make format   formats the C++ and Python sources in place
#   make bench    compares Thaw with other engines; takes ARGS="--models resnet50 --threads 4"
#   make clean    removes build/

JOBS ?= $(shell nproc)

.PHONY: all demo test quick slow lint format bench clean with-tests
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
	build/thaw run demo/retinanet.h5 demo/shapes.png --labels demo/classes.csv --draw build/demo.png
	build/thaw bench demo/retinanet.h5 demo/shapes.png
	@echo "The boxes are drawn in build/demo.png"

# Status 5 means that pytest selected nothing.
test: quick lint
	.venv/bin/python -m pytest -m thorough || [ $$? = 5 ]
	@scripts/test-corpus

quick: with-tests
	@scripts/test-quick

slow: with-tests
	.venv/bin/python -m pytest -m slow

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
	rm -rf build
