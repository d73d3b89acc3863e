//! libFuzzer on the parser that `HZ_PARSER` names; `make fuzz` builds and runs it.

#![no_main]

use std::sync::LazyLock;

static PARSER: LazyLock<String> =
    LazyLock::new(|| std::env::var("HZ_PARSER").expect("HZ_PARSER names a parser"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| hz_fuzz::feed(&PARSER, bytes));
