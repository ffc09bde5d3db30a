# Short cuts that install what they need. With the packages in place, plain CMake does the same: see
# CMakePresets.json.

.PHONY: build python demo wheel test torch llama-cpp test-install test-gpu test-images test-arm test-memory test-threads fuzz bench docs keep-release
.PHONY: loader-size lint format clean packages arm-packages lint-packages sanitizer-packages vulkan-packages
.PHONY: test-server-threads build-tests build-fuzzers build-arm-loader
.NOTPARALLEL:

# Where packages come from: apt, or else conda. A checkout that has used conda keeps to it.
export KILN_PACKAGES ?= $(if $(and $(shell command -v apt-get),$(if $(wildcard build-conda),,yes)),apt,conda)
ifeq ($(KILN_PACKAGES),conda)
  SHELL := bash
  export PATH := $(CURDIR)/build-conda/bin:$(PATH)
  export CMAKE_PREFIX_PATH := $(CURDIR)/build-conda
endif

architectures = x86_64 aarch64
list_cpp_files = git ls-files -z --cached --others --exclude-standard '*.c' '*.cpp' '*.h' '*.hpp'

build: build/build.ninja
	cmake --build --preset dev --target runtime/all tools/all examples/all

python: build/python/configured
	cmake --build --preset dev --target kiln_python

demo: build
	build/bin/kiln compile examples/spirals.onnx -o build/spirals.kiln
	build/bin/kiln inspect build/spirals.kiln
	build/bin/classify build/spirals.kiln

# Writes the wheels, and an archive of the loader for each architecture, to dist/.
wheel: $(architectures:%=build-dist/libraries-%/made)
	rm -rf dist
	release/make-wheels.sh
	for architecture in $(architectures); do release/make-archive.sh $$architecture || exit; done

# Vulkan's tests run on Mesa's software driver, whatever else the machine has.
test: export KILN_GPU = llvmpipe
test: build-tests .venv/installed vulkan-packages
	ctest --preset dev --parallel $(shell nproc) --timeout 600
	.venv/bin/pytest

docs:
	python3 -B scripts/operations.py > docs/operations.md

# Adds this version's files to those that every later one must run.
keep-release: build python
	PYTHONPATH=build/python .venv/bin/python -m tests.compatibility.keep_release

loader-size: | packages
	cmake --preset release -B build-loader -DKILN_COMPILER=OFF -DCMAKE_CXX_FLAGS=-g1
	cmake --build build-loader --target kiln_runtime
	python3 -B scripts/loader_size.py build-loader/lib/libkiln_runtime.so

# Without it, the tests that need PyTorch are skipped.
torch: .venv/installed
	.venv/bin/pip install --quiet --disable-pip-version-check --no-compile --requirement requirements-torch.txt

# Without it, the tests that compare GGUF models with llama.cpp are skipped.
llama-cpp: build-llama-cpp/installed

# Tries every way of installing, or some: make test-install WAYS="wheel loader"
test-install: demo .venv/installed
	@scripts/install-packages.sh install-tests
	tests/install/check.sh $(WAYS)

# Runs more of Vulkan's tests, and ONNX's node tests, on a real GPU or else on a recent software driver.
test-gpu: build-tests .venv/installed vulkan-packages build-vulkan/installed
	scripts/with-vulkan.sh tests/vulkan/run_all.sh

# Runs the code of every CPU level, in an emulator where this CPU cannot.
test-images: build python build-arm-loader build-bochs/unpacked
	.venv/bin/pytest tests/images

test-arm: build python build-arm-loader
	.venv/bin/pytest tests/images -k "aarch64 or test_arm_loader"

test-memory: build-asan/build.ninja vulkan-packages
	cmake --build --preset asan
	ctest --preset asan --parallel $(shell nproc)

test-threads: test-server-threads vulkan-packages
	cmake --build --preset tsan
	ctest --preset tsan --parallel $(shell nproc)

test-server-threads: export TSAN_OPTIONS = halt_on_error=1 suppressions=$(CURDIR)/tests/server/tsan-suppressions.txt
test-server-threads: build-tsan/build.ninja python
	cmake --build --preset tsan --target kiln-server
	KILN_SERVER=build-tsan/bin/kiln-server .venv/bin/pytest tests/server

# Takes options as in: make fuzz FUZZ="onnx text --seconds 600"
fuzz: build python build-fuzzers torch
	PYTHONPATH=build/python .venv/bin/python -m tests.fuzz $(FUZZ)

# Takes options as in: make bench BENCH="all --rounds 3"
bench: build python .venv-bench/installed
	@scripts/install-packages.sh bench
	cmake --build --preset dev --target bench/all
	.venv-bench/bin/python -m bench $(BENCH)

# clang-tidy needs the generated headers, and its cache needs the build's lists of dependencies.
lint: lint-packages build-tests .venv/installed
	$(list_cpp_files) | xargs -0 clang-format-22 --dry-run --Werror
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	.venv/bin/python scripts/tidy.py build

format: lint-packages .venv/installed
	$(list_cpp_files) | xargs -0 clang-format-22 -i
	.venv/bin/ruff format

clean:
	rm -rf build build-* dist

packages:
	@scripts/install-packages.sh build

arm-packages:
	@scripts/install-packages.sh arm

lint-packages:
	@scripts/install-packages.sh lint

sanitizer-packages:
	@scripts/install-packages.sh sanitizers

vulkan-packages:
	@scripts/install-packages.sh vulkan

build-tests: build/python/configured
	cmake --build --preset dev

build-fuzzers: build-asan/build.ninja
	cmake --build --preset asan --target tests/fuzz/all

build-arm-loader: build-arm/build.ninja
	cmake --build --preset arm

build-bochs/unpacked: scripts/unpack-bochs.sh
	@scripts/install-packages.sh bochs
	rm -rf $(@D)
	scripts/unpack-bochs.sh $(@D)
	touch $@

build-dist/tools/installed: release/install-tools.sh release/requirements.txt
	@scripts/install-packages.sh release
	release/install-tools.sh
	touch $@

build-dist/libraries-%/made: release/make-libraries.sh build-dist/tools/installed
	release/make-libraries.sh $*
	touch $@

# Debian's driver has no cooperative matrices, and its layers do not know of them.
build-vulkan/installed:
	rm -rf $(@D)
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge \
	  mesa-lavapipe=26.2.3 vulkan-validation-layers=1.4.341 spirv-tools
	touch $@

build-llama-cpp/installed:
	rm -rf $(@D)
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge 'llama.cpp=9222=cpu*'
	touch $@

build/build.ninja: CMakePresets.json | packages
	cmake --preset dev

build/python/configured: .venv/installed | build/build.ninja
	cmake --preset dev -DKILN_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python
	touch $@

build-asan/build.ninja: CMakePresets.json | packages sanitizer-packages
	cmake --preset asan

build-tsan/build.ninja: CMakePresets.json | packages
	cmake --preset tsan

build-arm/build.ninja: CMakePresets.json | arm-packages
	cmake --preset arm

.venv/installed: requirements-dev.txt
.venv-bench/installed: bench/requirements.txt
.venv/installed .venv-bench/installed:
	@scripts/install-packages.sh python
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@
