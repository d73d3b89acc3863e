# For Linux. CMakeLists.txt builds and installs on every platform.
#
# make            the library and the hz command
# make install    all of it under PREFIX (/usr/local), staged under DESTDIR; LIB is the libraries' folder
# make wheel      the Python package, in target/wheels
# make firmware   the core alone, for this machine or TARGET=aarch64-unknown-linux-gnu; SMALLEST=1 only searches an export
# make demo       the C++ retrieval demo on rendered scenes; GALLERY=dir QUERY=dir [OUT=dir] on your own
# make test       every test: Rust, C, C++, and Python oracles
# make ports      tests of installing, of other platforms, of the feature opencv and under Valgrind, after .ci/install
# make test-windows  those of the DLL, under Wine
# make lint       formatters, clippy, ruff and mypy
# make bench      hz-rerank beside its peers, on the sets under DATA; PARTS="..." picks some
# make fuzz       libFuzzer on each parser; PARSERS="..." picks some, and SECONDS says how long
# make header     renews include/hz_rerank.h
# make decision   learns the built-in decisions from the sets under DATA, and measures them on held-out folds
# make codebook   learns the built-in codebooks from the galleries and photos under DATA

CARGO ?= cargo
PYTHON ?= python3
CMAKE ?= $(or $(shell command -v cmake),target/tools/cmake/bin/cmake)
PREFIX ?= /usr/local
# A shell leaves the tilde of PREFIX=~/.local to make.
override PREFIX := $(PREFIX:~/%=$(HOME)/%)
LIB ?= lib
DATA ?= ../shared/data
export CARGO_TARGET_DIR := $(CURDIR)/target

RELEASE := target/release
INSTALLED := target/install
PROGRAMS := target/c
QUICK := target/quick
VENV := target/venv
AUDITWHEEL := target/tools/auditwheel+patchelf
SCENES := target/demo/scenes
GALLERY ?= $(SCENES)/gallery
QUERY ?= $(SCENES)/query
OUT ?= target/demo/top20
export GALLERY QUERY OUT

IN_TREE := PYTHONPATH=python HZ_LIBRARY=$(CURDIR)/$(RELEASE)/libhz_rerank.so
WARNINGS := -O2 -Wall -Wextra -Wpedantic -Werror -Iinclude
LINK := -L$(RELEASE) -lhz_rerank -Wl,-rpath,'$$ORIGIN/../release'

.PHONY: quick ports test-windows install wheel firmware all demo programs test lint bench fuzz header codebook decision

all:
	$(CARGO) build --release --locked

# A tool from PyPI, in an environment of its own.
target/tools/%/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check $(subst +, ,$*)
	touch $@

install: $(if $(filter target/tools/%,$(CMAKE)),target/tools/cmake/ready)
	rm -f $(INSTALLED)/CMakeCache.txt
	$(CMAKE) -S . -B $(INSTALLED) --log-level=WARNING -DCMAKE_INSTALL_PREFIX="$(PREFIX)" -DCMAKE_INSTALL_LIBDIR="$(LIB)" \
		-DHZ_CARGO="$$(command -v $(CARGO))" -DHZ_CARGO_TARGET_DIR="$(CARGO_TARGET_DIR)"
	$(CMAKE) --build $(INSTALLED)
	umask 022; DESTDIR="$(DESTDIR)" $(CMAKE) --install $(INSTALLED)

# auditwheel gives the wheel the oldest manylinux tag that is true of its library.
wheel: all $(AUDITWHEEL)/ready
	rm -rf target/wheels target/unaudited
	HZ_WHEEL_LIBRARY="$(CURDIR)/$(RELEASE)/libhz_rerank.so" \
		$(AUDITWHEEL)/bin/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir target/unaudited .
	PATH="$(CURDIR)/$(AUDITWHEEL)/bin:$$PATH" auditwheel repair --wheel-dir target/wheels target/unaudited/*.whl

# Link-time optimisation needs the library to be built as one kind alone. The kernels are always inlined, so inlining less
# elsewhere saves size and costs no measurable speed.
firmware:
	$(CARGO) rustc --locked $(CARGO_FLAGS) -p hz-rerank --lib --no-default-features --profile firmware --crate-type cdylib \
		$(if $(TARGET),--target $(TARGET)) $(if $(FEATURES),--features $(FEATURES)) -- -C llvm-args=-inline-threshold=75 \
		$(if $(filter-out 0,$(SMALLEST)),--cfg smallest)

# The demo has a library of its own, with image files and no other feature, which builds in a fraction of the time.
quick:
	$(CARGO) build --profile quick --locked -p hz-rerank -p hz-scenes --no-default-features --features hz-rerank/codecs

$(QUICK)/retrieval_demo: c_examples/retrieval_demo.cpp include/hz_rerank.h | quick
	$(CXX) -std=c++17 $(WARNINGS) $< -L$(QUICK) -lhz_rerank -Wl,-rpath,'$$ORIGIN' -o $@

demo: $(QUICK)/retrieval_demo
	@$(if $(findstring $(SCENES),$(GALLERY)$(QUERY)),$(MAKE) --silent $(SCENES) RENDER=$(QUICK)/hz-scenes)
	@$< "$$GALLERY" "$$QUERY" "$$OUT"

RENDER ?= $(CARGO) run --locked -p hz-scenes --
$(SCENES): $(wildcard scenes/src/*.rs)
	$(RENDER) $@
	touch $@

programs: $(addprefix $(PROGRAMS)/,retrieval_demo minimal minimal_static camera_loop npu_loop lifecycle soak header_in_cpp11 released_header)

$(PROGRAMS)/retrieval_demo: c_examples/retrieval_demo.cpp include/hz_rerank.h | all $(PROGRAMS)
	$(CXX) -std=c++17 $(WARNINGS) $< $(LINK) -o $@

$(PROGRAMS)/%: c_examples/%.c $(wildcard c_examples/*.h) include/hz_rerank.h | all $(PROGRAMS)
	$(CC) -std=c99 $(WARNINGS) $< $(LINK) -o $@

$(PROGRAMS)/minimal_static: c_examples/minimal.c all | $(PROGRAMS)
	$(CC) -std=c99 $(WARNINGS) $< $(RELEASE)/libhz_rerank.a -lm -lpthread -ldl -o $@

$(PROGRAMS)/lifecycle: tests/c/lifecycle.c include/hz_rerank.h | $(PROGRAMS)
	$(CC) -std=gnu99 $(WARNINGS) $< -lpthread -ldl -o $@

$(PROGRAMS)/soak: tests/c/soak.c include/hz_rerank.h | all $(PROGRAMS)
	$(CC) -std=gnu99 $(WARNINGS) $< $(LINK) -lpthread -o $@

$(PROGRAMS)/header_in_cpp11: tests/c/header_in_cpp11.cpp include/hz_rerank.h | all $(PROGRAMS)
	$(CXX) -std=c++11 $(WARNINGS) $< $(LINK) -o $@

$(PROGRAMS)/released_header: tests/c/released_header.c | all $(PROGRAMS)
	$(CC) -std=gnu99 -Itests/fixtures/header-0.1.0 $(WARNINGS) $< $(LINK) -o $@

$(PROGRAMS):
	mkdir -p $@

$(VENV)/ready: requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@

test: programs $(SCENES) $(VENV)/ready
	HZ_DATA="$(abspath $(DATA))" $(CARGO) test --locked --workspace $(if $(wildcard $(DATA)),-- --include-ignored)
	HZ_DATA="$(abspath $(DATA))" $(VENV)/bin/pytest -q

ports: programs $(SCENES) $(VENV)/ready
	$(VENV)/bin/pytest -q tests/ports

test-windows: programs $(SCENES) $(VENV)/ready
	$(VENV)/bin/pytest -q tests/ports/test_windows.py

lint: $(VENV)/ready
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) clippy --locked -p hz-rerank --no-default-features -- -D warnings
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --locked -p hz-rerank --no-deps
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy

# An inherited OPENBLAS_CORETYPE would hold the peers to slower kernels than this CPU has.
bench: all $(VENV)/ready
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(IN_TREE) $(VENV)/bin/python benches/run.py "$(DATA)" $(PARTS)

PARSERS ?= image features delf codebook gallery index config head
SECONDS ?= 600
HOST = $(shell rustc --print host-tuple)
COVERAGE := -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,level=4 inline-8bit-counters pc-table trace-compares)

# An input that fails is left in fuzz/failures, where `make test` finds it.
fuzz: all $(SCENES) $(VENV)/ready
	RUSTFLAGS="$(COVERAGE)" $(CARGO) build --locked -p hz-fuzz --features libfuzzer --target $(HOST)
	mkdir -p fuzz/failures
	$(IN_TREE) $(VENV)/bin/python fuzz/seeds.py target/corpus $(RELEASE)/hz $(SCENES)
	for parser in $(PARSERS); do HZ_PARSER=$$parser target/$(HOST)/debug/hz-fuzz target/corpus/$$parser \
		-max_total_time=$(SECONDS) -timeout=20 -artifact_prefix=fuzz/failures/$$parser- || exit; done

header:
	HZ_RENEW_HEADER=1 $(CARGO) test --locked --workspace --test abi header

decision:
	$(CARGO) run --release --locked -p hz-decision -- "$(DATA)" src/verify/compare

codebook: all
	$(RELEASE)/hz codebook "$(DATA)/grocery/gallery" "$(DATA)/smvs/gallery" --out src/index/builtin.codebook
	$(RELEASE)/hz codebook "$(DATA)/grocery/gallery" "$(DATA)/smvs/gallery" --out src/extract/network/resnet50.codebook \
		--set profile=delg --set network.precision=f32 --set 'network.scales=[0.5, 0.7071, 1]'
	$(RELEASE)/hz codebook "$(DATA)/photos" "$(DATA)/smvs/gallery" --out src/extract/dense/dinov2.codebook --set profile=places
