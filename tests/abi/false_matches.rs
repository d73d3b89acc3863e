//! Pairs that share parts but not an object.

use hz_scenes::{Overlay, barcode, brick_wall, matrix_code, overlay, scene, text_page};
use image::RgbImage;
use image::imageops::{flip_horizontal, flip_vertical};

use crate::support::*;

/// The share of pairs among 16 images that is verified.
fn verified_share(render: impl Fn(u64) -> RgbImage) -> f64 {
    let (verified, pairs) = Handle::new("").verified_among(&rgb_entries((100..116).map(render)));
    verified as f64 / pairs as f64
}

#[test]
fn unrelated_scenes_are_not_verified() {
    assert_eq!(verified_share(scene), 0.0);
}

#[test]
fn mirrored_copy_is_not_verified() {
    let handle = Handle::new("");
    for image in (0..6).map(scene).chain([text_page(1, 28), text_page(2, 48), brick_wall(3)]) {
        assert!(!handle.verifies(&flip_horizontal(&image), &image));
        assert!(!handle.verifies(&image, &flip_vertical(&image)));
    }
}

#[test]
fn a_symmetric_scene_is_verified_against_its_photo() {
    let left = scene(1);
    let symmetric = RgbImage::from_fn(640, 480, |x, y| *left.get_pixel(x.min(639 - x), y));
    assert!(Handle::new("").verifies(&hz_scenes::photograph(&symmetric, 1).0, &symmetric));
}

#[test]
fn different_scenes_under_one_overlay_are_not_verified() {
    for kind in [Overlay::Timestamp, Overlay::InfoBars] {
        assert_eq!(verified_share(|seed| overlay(&scene(seed), kind)), 0.0, "{kind:?}");
        // On a faint scene the overlay has most of the features.
        let faint = |seed| overlay(&hz_scenes::expose(&scene(seed), 0.1, 60.0, 1.0, seed), kind);
        assert_eq!(verified_share(faint), 0.0, "{kind:?}");
    }
}

#[test]
fn an_overlay_that_is_turned_cropped_or_letterboxed_verifies_nothing() {
    let frames: Vec<_> = (0..8).map(|seed| overlay(&scene(seed), Overlay::InfoBars)).collect();
    let letterboxed = |frame: &RgbImage| {
        let mut boxed = RgbImage::new(640, 640);
        image::imageops::replace(&mut boxed, frame, 0, 80);
        Entry::rgb(&boxed)
    };
    let turned = |frame: &RgbImage| Entry::rgb(frame).with(|image| image.quarter_turns = 1);
    let cropped = |frame: &RgbImage| Entry::rgb(frame).region([0, 0, 640, 240]);
    let handle = Handle::new("");
    for pass in [letterboxed, turned, cropped] {
        assert_eq!(handle.verified_among(&frames.iter().map(pass).collect::<Vec<_>>()).0, 0);
        let again = overlay(&hz_scenes::expose(&scene(0), 0.7, 0.0, 3.0, 0), Overlay::InfoBars);
        assert!(handle.pair(&pass(&again), &pass(&frames[0])).similarity > LINE);
    }
}

#[test]
fn one_scene_under_an_overlay_is_verified_with_the_transform_of_the_scene() {
    let handle = Handle::new("");
    for (seed, kind) in (0..8).zip([Overlay::Timestamp, Overlay::InfoBars].into_iter().cycle()) {
        let (photo, truth) = hz_scenes::photograph(&scene(seed), seed);
        let pair =
            handle.pair(&Entry::rgb(&overlay(&scene(seed), kind)), &Entry::rgb(&overlay(&photo, kind)));
        assert!(
            pair.similarity > LINE && worst_error(pair.transform, |point| project(truth, point)) < 2.0,
            "{seed}: {} {:?} {truth:?}",
            pair.similarity,
            pair.transform
        );
    }
}

#[test]
fn unrelated_pages_of_text_are_hardly_ever_verified() {
    for size_px in [11, 16, 28, 48] {
        assert!(verified_share(|seed| text_page(seed, size_px)) <= 0.01, "{size_px} px");
    }
}

#[test]
fn unrelated_brick_walls_are_hardly_ever_verified() {
    assert!(verified_share(brick_wall) <= 0.01);
}

#[test]
fn codes_and_watermarks_are_hardly_ever_verified() {
    let marked =
        |kind| verified_share(|seed| overlay(&hz_scenes::expose(&scene(seed), 0.6, 20.0, 2.0, seed), kind));
    let shares = [
        verified_share(matrix_code),
        verified_share(barcode),
        marked(Overlay::TiledWatermark),
        marked(Overlay::CentralWatermark),
    ];
    println!("QR codes, barcodes, tiled and central watermarks: {shares:.3?}");
    assert!(shares.iter().all(|&share| share <= 0.01), "{shares:?}");
}

#[test]
fn pages_walls_and_codes_are_verified_against_their_own_photos() {
    let handle = Handle::new("");
    for (seed, image) in
        (0..).zip([text_page(1, 11), text_page(2, 28), brick_wall(3), matrix_code(4), barcode(5)])
    {
        assert!(handle.verifies(&hz_scenes::photograph(&image, seed).0, &image), "{seed}");
    }
}
