//! The receptive-field calculator.

use std::ffi::c_int;

use hz_rerank::ffi::*;

use crate::support::*;

fn field(layers: &[[c_int; 3]], input_width: c_int) -> Result<[c_int; 4], Failure> {
    let mut out = hz_receptive_field::default();
    check(unsafe {
        hz_receptive_field_compute(layers.as_ptr().cast(), layers.len() as c_int, input_width, &raw mut out)
    })?;
    Ok([out.size, out.stride, out.padding, out.output_width])
}

#[test]
fn resnets_have_their_published_fields() {
    let (stem, plain) = ([[7, 2, 3], [3, 2, 1]], |count| [[1, 1, 0], [3, 1, 1]].repeat(count));
    let delg =
        [&stem[..], &plain(3), &[[1, 2, 0]], &plain(4), &[[1, 2, 0]], &plain(6), &[[1, 2, 0]]].concat();
    assert_eq!(field(&delg, 321), Ok([291, 32, 145, 11]));
    let torchvision = [&stem[..], &plain(3), &[[3, 2, 1]], &plain(3), &[[3, 2, 1]], &plain(5)].concat();
    assert_eq!(field(&torchvision, 0), Ok([267, 16, 133, 0]));
    assert_eq!(field(&[], 9), Ok([1, 1, 0, 9]));
}

#[test]
fn impossible_layers_are_named() {
    assert_fails(field(&[[3, 1, 1], [3, 0, 1]], 0), HZ_ERROR_ARGUMENT, &["layers[1]", "stride"]);
    assert_fails(field(&[[3, 1, -1]], 0), HZ_ERROR_ARGUMENT, &["layers[0]", "-1"]);
    assert_fails(field(&[[2, 2, 0], [5, 1, 0]], 9), HZ_ERROR_ARGUMENT, &["layers[1]", "too narrow"]);
    assert_fails(field(&[[1, 2, 0]; 40], 0), HZ_ERROR_LIMIT, &["layers[30]"]);
}
