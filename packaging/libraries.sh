#!/bin/sh
# From cargo's static library, makes a static and a shared one whose only global symbols are hz_*, so that both
# link beside a program's own SQLite, TLS or Rust code.
# Usage: libraries.sh ARCHIVE OUT_DIR VERSION
set -eu
archive=$1 out=$2 version=$3
mkdir -p "$out"

calls=$("${NM:-nm}" --defined-only --extern-only "$archive" 2> /dev/null | sed -n 's/.* T \(hz_[A-Za-z_]*\)$/--undefined=\1/p')
# shellcheck disable=SC2086
"${LD:-ld}" --relocatable --gc-sections --force-group-allocation $calls "$archive" -o "$out/hz_rerank.o"
"${OBJCOPY:-objcopy}" --wildcard --keep-global-symbol='hz_*' --strip-debug -R .llvmbc -R .llvmcmd "$out/hz_rerank.o"
rm -f "$out/libhz_rerank.a"
"${AR:-ar}" rcs "$out/libhz_rerank.a" "$out/hz_rerank.o"
# Thread-local destructors outlive dlclose, so the code must stay mapped.
"${CC:-cc}" -shared -s -Wl,-soname,"libhz_rerank.so.${version%%.*}" -Wl,-z,nodelete,-z,defs,--gc-sections "$out/hz_rerank.o" \
  -lm -lpthread -ldl -o "$out/libhz_rerank.so.$version"
