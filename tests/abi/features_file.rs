//! Saved features.

use hz_rerank::ffi::*;
use hz_scenes::scene;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::arrays::Own;
use crate::support::*;

fn load(bytes: &[u8]) -> Result<Entry, Failure> {
    Entry::given(|out| unsafe { hz_features_load(bytes.as_ptr().cast(), bytes.len(), out) })
}

fn samples(handle: &Handle) -> [Entry; 5] {
    let [textured, blank] =
        [scene(1), image::RgbImage::new(64, 64)].map(|image| handle.extract(&Entry::rgb(&image)));
    [textured, blank, Own::new(1, 60, 10).floats(), Own::new(1, 60, 10).bits(), Own::new(1, 0, 0).floats()]
}

#[test]
fn features_come_back_whole_from_bytes_and_from_a_file() {
    let (handle, folder) = (Handle::new(""), tempfile::tempdir().unwrap());
    let path = Entry::path(folder.path().join("saved"));
    for features in samples(&handle) {
        check(unsafe { hz_features_save(features.address().cast(), path.address().cast()) }).unwrap();
        for loaded in [load(&features.to_bytes()).unwrap(), handle.extract(&path)] {
            assert!(loaded.to_bytes() == features.to_bytes() && loaded.keypoints() == features.keypoints());
            assert_eq!(handle.pair(&loaded, &features), handle.pair(&features, &features));
        }
    }
    assert_eq!(children(folder.path()).len(), 1);
}

#[test]
fn damaged_files_say_what_is_wrong() {
    let bytes = Handle::new("").extract(&Entry::rgb(&scene(1))).to_bytes();
    let with =
        |offset: usize, value: u32| [&bytes[..offset], &value.to_le_bytes(), &bytes[offset + 4..]].concat();
    for length in [0, 5, 19, 40, bytes.len() - 1] {
        assert_fails(load(&bytes[..length]), HZ_ERROR_FORMAT, &["truncated"]);
    }
    assert_fails(load(&with(0, 7)), HZ_ERROR_FORMAT, &["not a features file"]);
    assert_fails(load(&with(8, 99)), HZ_ERROR_FORMAT, &["version 99", "newer"]);
    assert_fails(load(&with(20, 1 << 31)), HZ_ERROR_LIMIT, &["2147483648", "65535"]);
    assert_fails(load(&with(100, 7)), HZ_ERROR_FORMAT, &["corrupt", "checksum"]);
    assert_fails(load(&[&bytes[..], b"more"].concat()), HZ_ERROR_FORMAT, &["corrupt"]);
}

#[test]
fn any_values_under_a_right_checksum_are_refused_or_harmless() {
    let (handle, mut rng) =
        (Handle::new("threads = 1\nextract.max_features = 60"), ChaCha8Rng::seed_from_u64(1));
    for features in samples(&handle) {
        for _ in 0..600 {
            let mut bytes = features.to_bytes();
            let sealed = bytes.len() - 8;
            let end = if rng.random() { sealed.min(80) } else { sealed };
            let place = rng.random_range(20..end);
            bytes[place] = [0, 0x7F, 0xFF, rng.random()][rng.random_range(0..4)];
            let checksum = twox_hash::XxHash3_64::oneshot(&bytes[..sealed]);
            bytes[sealed..].copy_from_slice(&checksum.to_le_bytes());
            let outcome = load(&bytes).and_then(|loaded| {
                let both = [loaded.address(), features.address()];
                handle.try_rerank(&both, &both, 2)
            });
            match outcome {
                Ok(rows) => {
                    assert!(rows.iter().flatten().all(|result| (0.0..=1.0).contains(&result.similarity)))
                }
                Err((code, message)) => assert_ne!(code, HZ_ERROR_INTERNAL, "{message}"),
            }
        }
    }
}

#[test]
fn a_failed_save_or_a_short_buffer_is_an_error() {
    let (features, folder) = (Own::new(1, 5, 4).floats(), tempfile::tempdir().unwrap());
    for path in [folder.path().join("no/folder"), folder.path().to_owned()] {
        let status =
            unsafe { hz_features_save(features.address().cast(), Entry::path(path).address().cast()) };
        assert_fails(check(status), HZ_ERROR_IO, &["cannot write"]);
    }
    let (mut buffer, mut size) = ([0u8; 16], 0);
    let status = unsafe {
        hz_features_serialize(features.address().cast(), buffer.as_mut_ptr().cast(), 16, &raw mut size)
    };
    assert_fails(check(status), HZ_ERROR_ARGUMENT, &["capacity is 16"]);
    assert_eq!((buffer, size), ([0; 16], 0));
}

/// This also holds the built-in codebook and the meaning of descriptors still.
#[test]
fn features_stored_as_version_1_match_a_fresh_photo() {
    let stored = load(include_bytes!("../fixtures/scene-1.v1.features")).unwrap();
    assert_eq!(stored.info().count, 100);
    let row = &Handle::new("shortlist = 1")
        .rerank(&[Entry::rgb(&photo_of(1))], &[Entry::rgb(&scene(2)), stored])[0];
    assert!(row[0].index == 1 && row[0].similarity > LINE);
}

/// The file is of scene 1, and the look-alike has that scene's left part alone.
#[test]
fn features_of_version_4_keep_their_picture_and_older_ones_are_judged_by_geometry() {
    let bytes = include_bytes!("../fixtures/scene-1.v4.features");
    let (new, old) = (load(bytes).unwrap(), load(include_bytes!("../fixtures/scene-1.v1.features")).unwrap());
    assert!(new.to_bytes() == bytes && new.info().count == 200);
    let mut look_alike = scene(2);
    image::imageops::replace(&mut look_alike, &*image::imageops::crop_imm(&scene(1), 0, 0, 240, 480), 20, 0);
    let handle = Handle::new("");
    let verdicts =
        |query| [&new, &old].map(|stored| handle.pair(&Entry::rgb(query), stored).similarity > LINE);
    assert_eq!([&photo_of(1), &look_alike].map(verdicts), [[true, true], [false, true]]);
}
