//! The committed header is what cbindgen makes of the source.

use std::path::Path;

#[test]
fn the_committed_header_is_up_to_date() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let bindings =
        cbindgen::Builder::new().with_config(config).with_src(root.join("src/ffi/mod.rs")).generate();
    let (mut generated, committed) = (Vec::new(), root.join("include/hz_rerank.h"));
    bindings.unwrap().write(&mut generated);
    if std::env::var_os("HZ_RENEW_HEADER").is_some() {
        std::fs::write(&committed, &generated).unwrap();
    }
    assert!(std::fs::read(committed).unwrap() == generated, "run `make header`");
}
