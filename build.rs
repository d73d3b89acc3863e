//! Generates the C header, which a test compares with the committed one, and sets how the library is linked.

use std::env::var;
use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src/ffi");
    println!("cargo::rerun-if-changed=cbindgen.toml");
    let generator = cbindgen::Builder::new().with_config(cbindgen::Config::from_file("cbindgen.toml")?);
    generator
        .with_src("src/ffi/mod.rs")
        .generate()?
        .write_to_file(Path::new(&var("OUT_DIR")?).join("hz_rerank.h"));

    // Thread-local destructors outlive `dlclose`, so the code must stay mapped.
    if matches!(var("CARGO_CFG_TARGET_OS")?.as_str(), "linux" | "android" | "freebsd") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
    Ok(())
}
