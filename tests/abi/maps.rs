//! Feature maps: what is stored of them, and NULL arguments. `tests/python/test_maps.py` has the oracles.

use std::path::Path;
use std::ptr::{null, null_mut};

use hz_rerank::ffi::*;

use crate::support::*;

/// The features of 6 × 5 cells of 160 channels, whose values follow a formula.
fn extract(handle: &Handle) -> Entry {
    let values: Vec<f32> = (0..30 * 160u32).map(|index| (index * index % 1009) as f32 - 504.0).collect();
    let (struct_size, data) = (size_of::<hz_map>() as u32, values.as_ptr().cast());
    let blank = unsafe { std::mem::zeroed() };
    let map =
        hz_map { struct_size, layout: HZ_LAYOUT_HWC, channels: 160, height: 5, width: 6, data, ..blank };
    let (struct_size, blank) = (size_of::<hz_level>() as u32, unsafe { std::mem::zeroed() });
    let level = hz_level { struct_size, input_width: 192, input_height: 160, local: &raw const map, ..blank };
    Entry::given(|out| unsafe { hz_maps_extract(handle.0, &raw const level, 1, 192, 160, out) }).unwrap()
}

/// This also holds the random projection still.
#[test]
fn features_stored_as_version_2_match_fresh_ones() {
    let (handle, stored) = (Handle::new(""), include_bytes!("../fixtures/map.v2.features"));
    assert_eq!(handle.pair(&extract(&handle), &Entry::encoded(stored.to_vec())).indices.len(), 30);
}

#[test]
fn the_built_in_pca_codebook_opens_and_never_changes() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/extract/network/resnet50.codebook");
    let (mut local, mut global) = (null_mut(), null_mut());
    check(unsafe { hz_pca_load(Entry::path(&path).address().cast(), &raw mut local, &raw mut global) })
        .unwrap();
    let sizes = [local, global].map(|pca| unsafe {
        let mut info = std::mem::zeroed();
        check(hz_pca_inspect(pca, &raw mut info)).unwrap();
        hz_pca_free(pca);
        (info.inputs, info.outputs)
    });
    assert_eq!(sizes, [(1024, 128), (1024, 512)]);
    assert!(std::fs::read(path).unwrap().ends_with(&0x739800A040EE3D2C_u64.to_le_bytes()));
}

#[test]
fn a_null_argument_is_named() {
    let (handle, field) = (Handle::new(""), hz_receptive_field { size: 3, stride: 1, ..Default::default() });
    let fails = |status, name: &str| assert_fails(check(status), HZ_ERROR_ARGUMENT, &[name, "NULL"]);
    unsafe {
        fails(hz_maps_extract(handle.0, null(), 1, 9, 9, &mut null_mut()), "levels[0]");
        fails(hz_gem_pool(null(), 3.0, &mut 0.0), "map");
        fails(hz_attention_load(null(), &mut null_mut()), "path");
        fails(hz_attention_apply(null(), null(), null_mut(), null_mut(), null_mut()), "map");
        fails(hz_boxes_compute(null(), 1, 1, null_mut(), null_mut()), "field");
        check(hz_boxes_compute(&field, 1, 1, null_mut(), null_mut())).unwrap();
        fails(hz_scores_select(&1.0, 1, 0.0, 1, null_mut(), &mut 0), "indices");
        check(hz_scores_select(null(), 0, 0.0, 1, null_mut(), &mut 0)).unwrap();
        fails(hz_boxes_suppress(null(), &1.0, 1, 0.5, 1, &mut 0, &mut 0), "boxes");
        fails(hz_pca_fit(null(), 2, 2, 1, 0.0, 0.0, &mut null_mut()), "rows");
        fails(hz_pca_import(c"mean".as_ptr(), null(), null(), 0, &mut null_mut()), "projection_path");
        fails(hz_pca_apply(null(), null(), 0, 0, null_mut()), "pca");
        fails(hz_pca_save(null(), null(), c"unwritten".as_ptr()), "both");
        fails(hz_network_time_get(handle.0, null_mut()), "seconds");
        hz_pca_free(null_mut());
        hz_attention_free(null_mut());
    }
}
