//! Sets how the shared library is linked.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    match std::env::var("CARGO_CFG_TARGET_OS").unwrap_or_default().as_str() {
        // Thread-local destructors outlive `dlclose`, so the code must stay mapped.
        "linux" | "android" | "freebsd" => println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete"),
        // Programs would otherwise look for it in the folder where it was built.
        "macos" => println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libhz_rerank.dylib"),
        _ => {}
    }
}
