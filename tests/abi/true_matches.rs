//! Pairs that show one object, and where the library says that it lies.

use hz_scenes::{Overlay, among_clutter, expose, overlay, photograph, scene, turn};
use image::imageops::{FilterType, resize};
use image::{ImageFormat, RgbImage};

use crate::support::*;

/// Of the pictures, how many are verified against what `change` makes of them.
pub fn found(pictures: &[RgbImage], change: impl Fn(&RgbImage, u64) -> RgbImage) -> usize {
    let handle = Handle::new("");
    (0..).zip(pictures).filter(|&(seed, picture)| handle.verifies(&change(picture, seed), picture)).count()
}

pub fn assert_survives_size_clutter_and_darkness(pictures: &[RgbImage], clutter: impl Fn(u64) -> RgbImage) {
    let needed = (pictures.len() * 85).div_ceil(100);
    let quarter = found(pictures, |picture, _| {
        resize(picture, picture.width() / 4, picture.height() / 4, FilterType::Triangle)
    });
    let cluttered = found(pictures, |picture, seed| among_clutter(picture, clutter(seed), seed));
    let exposed = |gain, offset| {
        found(pictures, |picture, seed| expose(&photograph(picture, seed).0, gain, offset, 0.5, seed))
    };
    let (lit, dark, faint) = (exposed(1.0, 0.0), exposed(0.05, 0.0), exposed(0.08, 150.0));
    let night = found(pictures, |picture, seed| {
        overlay(&expose(&photograph(picture, seed).0, 0.05, 0.0, 0.5, seed), Overlay::Timestamp)
    });
    println!(
        "of {}: quarter {quarter}, cluttered {cluttered}, lit {lit}, dark {dark}, faint {faint}, night {night}",
        pictures.len()
    );
    assert!(quarter >= needed && cluttered >= needed && lit >= needed);
    assert!(dark.min(faint).min(night) + pictures.len() / 20 >= lit);
}

#[test]
fn small_cluttered_and_dark_photos_are_verified() {
    assert_survives_size_clutter_and_darkness(&(0..20).map(scene).collect::<Vec<_>>(), |seed| {
        scene(1000 + seed)
    });
}

#[test]
fn a_photo_turned_by_any_angle_is_verified() {
    let pictures = vec![scene(1); 28];
    assert_eq!(
        found(&pictures, |picture, step| turn(picture, (13.0 * step as f32).to_radians())),
        pictures.len()
    );
}

#[test]
fn an_image_against_itself_has_the_highest_similarity() {
    let image = scene(2);
    let recompressed = Entry::encoded(encode(image.clone(), ImageFormat::Jpeg));
    let mut gallery = rgb_entries([
        expose(&image, 0.9, 5.0, 0.0, 0),
        resize(&image, 1280, 960, FilterType::Lanczos3),
        photo_of(2),
    ]);
    gallery.extend([recompressed, Entry::rgb(&image)]);
    let row = &Handle::new("").rerank(&[Entry::rgb(&image)], &gallery)[0];
    assert!(
        row[0].index == 4 && row[0].similarity > row[1].similarity && row[4].similarity > LINE,
        "{row:?}"
    );
}

#[test]
fn a_known_warp_is_recovered_and_its_points_obey_it() {
    let handle = Handle::new("");
    for seed in 0..6 {
        let (photo, truth) = photograph(&scene(seed), seed);
        let (query, gallery) =
            (handle.extract(&Entry::rgb(&scene(seed))), handle.extract(&Entry::rgb(&photo)));
        let pair = handle.pair(&query, &gallery);
        assert!(
            worst_error(pair.transform, |point| project(truth, point)) < 0.2 && pair.transform[8] == 1.0,
            "{seed}"
        );
        assert!(pair.points.len() > 100);
        for (&[x, y, u, v], &[first, second]) in pair.points.iter().zip(&pair.indices) {
            assert_eq!(
                [&query.keypoints()[first as usize][..2], &gallery.keypoints()[second as usize][..2]],
                [[x, y], [u, v]]
            );
            let expected = project(truth, [x.into(), y.into()]);
            assert!((expected[0] - f64::from(u)).hypot(expected[1] - f64::from(v)) < 16.0);
        }
    }
}

#[test]
fn resized_copies_show_no_bias_of_a_quarter_pixel() {
    let (handle, image) = (Handle::new(""), scene(3));
    // The largest are JPEG files that are decoded at a half and at a quarter of their size.
    for (width, height) in [(320, 240), (213, 160), (1927, 1445), (3843, 2883)] {
        let copy =
            Entry::encoded(encode(resize(&image, width, height, FilterType::CatmullRom), ImageFormat::Jpeg));
        let (across, down) = (f64::from(width) / 640.0, f64::from(height) / 480.0);
        let pair = handle.pair(&Entry::rgb(&image), &copy);
        let error = worst_error(pair.transform, |[x, y]| [(x + 0.5) * across - 0.5, (y + 0.5) * down - 0.5]);
        assert!(error < 0.06 * across.max(1.0), "{width}: {error}");
    }
}

#[test]
fn a_blob_is_found_at_its_centre_and_size() {
    let (x, y, sigma) = (201.3f32, 99.6f32, 6.0f32);
    let level = |u: u32, v: u32| {
        20.0 + 200.0 * (-((u as f32 - x).powi(2) + (v as f32 - y).powi(2)) / (2.0 * sigma * sigma)).exp()
    };
    let image = RgbImage::from_fn(320, 240, |u, v| [level(u, v).round() as u8; 3].into());
    let features = Handle::new("").extract(&Entry::rgb(&image));
    let at_centre =
        |&[u, v, scale, _]: &[f32; 4]| (u - x).hypot(v - y) < 0.15 && (0.8..1.1).contains(&(scale / sigma));
    assert!(features.keypoints().iter().any(at_centre), "{:?}", features.keypoints());
}

#[test]
fn a_region_gives_points_in_the_whole_image() {
    let (handle, image) = (Handle::new(""), scene(4));
    let region = handle.extract(&Entry::rgb(&image).region([101, 75, 420, 333]));
    assert_eq!(region.info().extent, [101.0, 75.0, 420.0, 333.0]);
    assert!(
        region.keypoints().iter().all(|[x, y, ..]| (101.0..521.0).contains(x) && (75.0..408.0).contains(y))
    );
    let error = worst_error(handle.pair(&region, &Entry::rgb(&image)).transform, |point| point);
    assert!(error < 0.1, "{error}");
}
