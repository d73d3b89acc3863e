//! The handle's cache never serves stale content.

use std::fs::{self, File};

use hz_rerank::ffi::*;
use hz_scenes::scene;
use image::ImageFormat;

use crate::support::*;

#[test]
fn a_file_overwritten_in_place_is_read_again() {
    let (handle, folder, query) = (Handle::new(""), tempfile::tempdir().unwrap(), Entry::rgb(&photo_of(1)));
    let path = folder.path().join("frame.bmp");
    let is_verified = || handle.pair(&query, &Entry::path(&path)).similarity > LINE;
    // Every version has the same size and claims the same time of modification.
    let write = |seed| {
        fs::write(&path, encode(scene(seed), ImageFormat::Bmp)).unwrap();
        File::options().write(true).open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    };
    write(2);
    assert!(!is_verified());
    write(1);
    assert!(is_verified());
    // Only a file that has been left alone for some seconds is recognised without being read.
    std::thread::sleep(std::time::Duration::from_secs(4));
    assert!(is_verified() && is_verified());
    write(2);
    assert!(!is_verified());
    fs::remove_file(&path).unwrap();
    assert_fails(handle.try_pair(&query, &Entry::path(&path)), HZ_ERROR_IO, &["frame.bmp"]);
}

#[test]
fn a_buffer_refilled_or_read_another_way_is_extracted_again() {
    let (handle, query, mut buffer) = (Handle::new(""), Entry::rgb(&photo_of(1)), scene(2));
    let start = buffer.as_mut_ptr();
    let view = || Entry::rgb(&scene(0)).with(|image| image.planes[0] = start.cast());
    assert!(handle.pair(&query, &view()).similarity < LINE);
    unsafe { start.copy_from(scene(1).as_ptr(), 640 * 480 * 3) };
    let whole = handle.pair(&query, &view());
    assert!(whole.similarity > LINE);
    assert_ne!(handle.pair(&query, &view().region([0, 0, 320, 480])), whole);
    assert_ne!(handle.pair(&query, &view().with(|image| image.quarter_turns = 2)), whole);
    assert_ne!(handle.pair(&query, &view().with(|image| image.format = HZ_FORMAT_BGR)), whole);
}
