//! DELF's files.

use std::fs;
use std::path::Path;

use hz_rerank::ffi::*;

use crate::arrays::Own;
use crate::support::*;

fn load(local: &[u8], global: &[u8]) -> Result<Entry, Failure> {
    Entry::given(|out| unsafe {
        hz_delf_load(local.as_ptr().cast(), local.len(), global.as_ptr().cast(), global.len(), out)
    })
}

fn save(features: &Entry, path: &Path) -> Result<(), Failure> {
    check(unsafe { hz_features_save(features.address().cast(), Entry::path(path).address().cast()) })
}

/// A datum of shape [2] with these floats, encoded by hand.
fn datum([a, b]: [f32; 2]) -> Vec<u8> {
    [&[0x0A, 3, 0x0A, 1, 2, 0x12, 10, 0x0A, 8][..], &a.to_le_bytes(), &b.to_le_bytes()].concat()
}

/// A file of one feature: x 3, y 4, scale 2, orientation 0, strength 9.
fn one_feature() -> Vec<u8> {
    let fields = [(0x15, 3f32), (0x1D, 4.0), (0x25, 2.0), (0x2D, 0.0), (0x35, 9.0)];
    let fields = fields.map(|(key, value)| [&[key][..], &value.to_le_bytes()].concat());
    [&[0x0A, 44, 0x0A, 17][..], &datum([0.6, 0.8]), &fields.concat()].concat()
}

#[test]
fn a_hand_encoded_file_is_read_and_written_back() {
    let (features, folder) =
        (load(&one_feature(), &datum([1.0, 2.0])).unwrap(), tempfile::tempdir().unwrap());
    let info = features.info();
    assert_eq!(features.keypoints(), [[3.0, 4.0, 2.0, 0.0]]);
    let read =
        unsafe { (*info.descriptors.cast::<[f32; 2]>(), *info.strengths, *info.global.cast::<[f32; 2]>()) };
    assert_eq!(read, ([0.6, 0.8], 9.0, [1.0, 2.0]));

    // By way of our own format, which must lose nothing of it.
    let again = Handle::new("").extract(&Entry::encoded(features.to_bytes()));
    save(&again, &folder.path().join("a.delg_local")).unwrap();
    let written: Vec<_> = children(folder.path()).iter().map(|path| fs::read(path).unwrap()).collect();
    assert_eq!(written, [datum([1.0, 2.0]), one_feature()]);
}

#[test]
fn a_path_is_an_entry_with_the_global_descriptor_that_lies_beside_it_now() {
    let (handle, folder) = (Handle::new(""), tempfile::tempdir().unwrap());
    let (query, path) = (load(&[], &datum([1.0, 0.0])).unwrap(), folder.path().join("image.1.delf"));
    save(&Own::new(1, 50, 40).floats(), &path).unwrap();
    let score = || {
        handle.try_rerank(&[query.address()], &[Entry::path(&path).address()], 1).map(|rows| rows[0][0].score)
    };
    assert_eq!(score(), Ok(0.0));
    for (global, cosine) in [([3.0, 4.0], 0.6), ([4.0, 3.0], 0.8)] {
        fs::write(folder.path().join("image.1.delg_global"), datum(global)).unwrap();
        assert_eq!(score(), Ok(cosine));
    }
    assert!(handle.pair(&Own::new(1, 50, 40).floats(), &Entry::path(&path)).similarity > LINE);
    fs::write(folder.path().join("image.1.delg_global"), &datum([1.0, 1.0])[..9]).unwrap();
    assert_fails(score(), HZ_ERROR_FORMAT, &["image.1.delf", "global descriptor"]);
}

#[test]
fn an_empty_file_has_no_features_and_a_damaged_one_says_so() {
    assert_eq!(load(&[], &[]).unwrap().info().count, 0);
    for length in 1..one_feature().len() {
        assert_fails(load(&one_feature()[..length], &[]), HZ_ERROR_FORMAT, &["truncated"]);
    }
    assert_fails(load(b"\xFF\xD8\xFF", &[]), HZ_ERROR_FORMAT, &["not a file of DELF features"]);
    assert_fails(load(&datum([1.0, 2.0]), &[]), HZ_ERROR_FORMAT, &["DELF"]);
    assert_fails(load(&[0x0A, 0].repeat(70_000), &[]), HZ_ERROR_LIMIT, &["65535"]);
    let folder = tempfile::tempdir().unwrap();
    assert_fails(
        save(&Own::new(1, 5, 4).bits(), &folder.path().join("a.delf")),
        HZ_ERROR_INCOMPATIBLE,
        &["float"],
    );
    assert!(children(folder.path()).is_empty());
}

#[test]
#[ignore = "needs the public data sets"]
fn real_files_verify_their_pair_and_are_written_back_byte_for_byte() {
    let root = shared("delf");
    let (handle, folder) = (Handle::new(""), tempfile::tempdir().unwrap());
    let [first, second] = ["1_1.delf", "1_2.delf"].map(|name| Entry::path(root.join(name)));
    assert!(handle.pair(&first, &second).similarity > LINE);
    let copy = folder.path().join("copy.delf");
    save(&handle.extract(&first), &copy).unwrap();
    assert!(fs::read(copy).unwrap() == fs::read(root.join("1_1.delf")).unwrap());
}
