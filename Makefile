# A thin front to CMake; docs/building.md describes the targets.
JOBS ?= $(shell nproc)
PRESETS ?= native clang asan tsan aarch64 i686 ppc64le riscv64

export CMAKE_BUILD_PARALLEL_LEVEL = $(JOBS)
export CTEST_PARALLEL_LEVEL = $(JOBS)
MAKEFLAGS += --no-print-directory

.PHONY: all demo deps test-packages test test-all bench bench-page fuzz lint exports format clean
.NOTPARALLEL:

all:
	@scripts/install-packages.sh build
	cmake -S . -B build -DBUILD_TESTING=OFF -DJU_WERROR=ON
	cmake --build build

demo: all
	build/examples/demo

deps:
	@scripts/install-packages.sh build test test-all
	@scripts/fetch-deps.sh unwinders debuggers suites cross

test-packages:
	@scripts/install-packages.sh build test

# Asked for together with test-all, the native suite runs once, with everything installed.
ifneq ($(filter test-all,$(MAKECMDGOALS)),)
export JU_TEST_ALL = 1
test-packages: deps
endif

test: test-packages suite-native

test-all: deps $(PRESETS:%=suite-%)

$(PRESETS:%=test-%): test-%: deps suite-%

suite-%:
	cmake --preset $* --log-level=WARNING
	cmake --build build/$*
	ctest --test-dir build/$* --output-on-failure --no-tests=error

bench bench-page:
	@scripts/install-packages.sh build bench
	@scripts/fetch-deps.sh unwinders
	cmake --preset native --log-level=WARNING
	ONLY='$(ONLY)' cmake --build build/native --target $@
	cp build/native/bench.json build/bench.json

fuzz:
	@scripts/install-packages.sh build fuzz
	cmake --preset fuzz --log-level=WARNING
	cmake --build build/fuzz --target fuzz

lint:
	@scripts/install-packages.sh build lint
	@scripts/fetch-deps.sh unwinders
	cmake --preset clang --log-level=WARNING
	scripts/lint.sh build/clang

exports:
	cmake --preset native --log-level=WARNING
	cmake --build build/native --target exports

format: exports
	git ls-files -z '*.c' '*.h' '*.cpp' '*.hpp' | xargs -0 clang-format-19 -i
	python3 scripts/reference.py

clean:
	rm -rf build
