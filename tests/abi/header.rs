//! The committed header is what cbindgen makes of the source.

#[test]
fn the_committed_header_is_up_to_date() {
    let generated = include_str!(concat!(env!("OUT_DIR"), "/hz_rerank.h"));
    let committed = concat!(env!("CARGO_MANIFEST_DIR"), "/include/hz_rerank.h");
    if std::env::var_os("HZ_RENEW_HEADER").is_some() {
        std::fs::write(committed, generated).unwrap();
    }
    assert!(std::fs::read_to_string(committed).unwrap() == generated, "run `make header`");
}
