# make            the library and the hz command
# make install    all of it under PREFIX (/usr/local), staged under DESTDIR; LIB is the libraries' folder
# make wheel      the Python package, in target/wheels
# make firmware   the core alone, for this machine or TARGET=aarch64-unknown-linux-gnu
# make demo       the C++ retrieval demo on rendered scenes; GALLERY=dir QUERY=dir [OUT=dir] on your own
# make test       every test: Rust, C, C++, and Python oracles
# make ports      tests of installing, aarch64, the feature opencv and under Valgrind; .ci/run installs what they need
# make lint       formatters, clippy, ruff and mypy
# make bench      hz-rerank beside its peers, on the sets under DATA; PARTS="..." picks some
# make fuzz       libFuzzer on each parser; PARSERS="..." picks some, and SECONDS says how long
# make header     renews include/hz_rerank.h
# make decision   learns the built-in decisions from the sets under DATA, and measures them on held-out folds
# make codebook   learns the built-in codebooks from the galleries and photos under DATA

CARGO ?= cargo
PYTHON ?= python3
PREFIX ?= /usr/local
# A shell leaves the tilde of PREFIX=~/.local to make.
override PREFIX := $(PREFIX:~/%=$(HOME)/%)
LIB ?= lib
DATA ?= ../shared/data
export CARGO_TARGET_DIR := $(CURDIR)/target

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
MAJOR := $(firstword $(subst ., ,$(VERSION)))
RELEASE := target/release
INSTALLED := target/install
PROGRAMS := target/c
QUICK := target/quick
VENV := target/venv
SCENES := target/demo/scenes
GALLERY ?= $(SCENES)/gallery
QUERY ?= $(SCENES)/query
OUT ?= target/demo/top20
export GALLERY QUERY OUT

IN_TREE := PYTHONPATH=python HZ_LIBRARY=$(CURDIR)/$(RELEASE)/libhz_rerank.so
WARNINGS := -O2 -Wall -Wextra -Wpedantic -Werror -Iinclude
LINK := -L$(RELEASE) -lhz_rerank -Wl,-rpath,'$$ORIGIN/../release'

.PHONY: quick ports install wheel firmware all demo programs test lint bench fuzz header codebook decision

all:
	$(CARGO) build --release --locked

$(RELEASE)/libhz_rerank.a: all ;

$(INSTALLED)/libhz_rerank.a: $(RELEASE)/libhz_rerank.a packaging/libraries.sh
	packaging/libraries.sh $< $(INSTALLED) $(VERSION)

FILLED = sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIB@|$(LIB)|; s|@VERSION@|$(VERSION)|; s|@MAJOR@|$(MAJOR)|' \
	-e 's|@UP@|$(shell echo '$(LIB)' | sed 's|[^/][^/]*|..|g')|'

install: $(INSTALLED)/libhz_rerank.a
	install -d "$(DESTDIR)$(PREFIX)"/bin "$(DESTDIR)$(PREFIX)"/include "$(DESTDIR)$(PREFIX)/$(LIB)"/pkgconfig \
		"$(DESTDIR)$(PREFIX)/$(LIB)"/cmake/hz_rerank
	install -m 755 $(RELEASE)/hz "$(DESTDIR)$(PREFIX)"/bin
	install -m 644 include/hz_rerank.h include/hz_rerank.hpp "$(DESTDIR)$(PREFIX)"/include
	install -m 644 $(INSTALLED)/libhz_rerank.a $(INSTALLED)/libhz_rerank.so.$(VERSION) "$(DESTDIR)$(PREFIX)/$(LIB)"
	ln -sf libhz_rerank.so.$(VERSION) "$(DESTDIR)$(PREFIX)/$(LIB)"/libhz_rerank.so.$(MAJOR)
	ln -sf libhz_rerank.so.$(MAJOR) "$(DESTDIR)$(PREFIX)/$(LIB)"/libhz_rerank.so
	umask 022; $(FILLED) packaging/hz_rerank.pc.in > "$(DESTDIR)$(PREFIX)/$(LIB)"/pkgconfig/hz_rerank.pc
	umask 022; for file in hz_rerankConfig.cmake hz_rerankConfigVersion.cmake; do \
		$(FILLED) packaging/$$file.in > "$(DESTDIR)$(PREFIX)/$(LIB)"/cmake/hz_rerank/$$file; done

wheel:
	$(PYTHON) -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir target/wheels .

# Link-time optimisation needs the library to be built as one kind alone. The kernels are always inlined, so inlining less
# elsewhere saves size and costs no measurable speed.
firmware:
	$(CARGO) rustc --locked $(CARGO_FLAGS) -p hz-rerank --lib --no-default-features --profile firmware --crate-type cdylib \
		$(if $(TARGET),--target $(TARGET)) $(if $(FEATURES),--features $(FEATURES)) -- -C llvm-args=-inline-threshold=75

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
