//! Large photos, long images and long shortlists.

use hz_scenes::{expose, scene};
use image::RgbImage;
use image::imageops::{FilterType, replace, resize};

use crate::support::*;

fn mosaic([columns, rows]: [u32; 2]) -> RgbImage {
    let mut mosaic = RgbImage::new(640 * columns, 480 * rows);
    for index in 0..columns * rows {
        replace(
            &mut mosaic,
            &scene(index.into()),
            (640 * (index % columns)).into(),
            (480 * (index / columns)).into(),
        );
    }
    mosaic
}

#[test]
fn full_detail_gives_a_large_photo_features_in_proportion_and_finds_a_small_object_in_it() {
    let (mut photo, object) = (mosaic([4, 4]), scene(100));
    replace(&mut photo, &resize(&object, 200, 150, FilterType::Triangle), 1500, 900);
    let (standard, full) = (Handle::new(""), Handle::new("detail = 'full'"));
    let count = |handle: &Handle, image: &RgbImage| handle.extract(&Entry::rgb(image)).info().count;
    assert_eq!([count(&standard, &photo), count(&full, &photo), count(&full, &object)], [1000, 12_288, 1000]);
    let pair = full.pair(&Entry::rgb(&object), &Entry::rgb(&photo));
    let truth = |[x, y]: [f64; 2]| [1499.5 + (x + 0.5) / 3.2, 899.5 + (y + 0.5) / 3.2];
    assert!(pair.similarity > LINE && worst_error(pair.transform, truth) < 1.0);
}

#[test]
fn full_detail_has_a_cap() {
    let handle = Handle::new("detail = 'full'\nextract = { max_features = 50, working_pixels = 20000 }");
    assert_eq!(handle.extract(&Entry::rgb(&mosaic([3, 2]))).info().count, 32 * 50);
}

#[test]
fn every_part_of_a_long_image_is_found() {
    let handle = Handle::new("");
    for shape in [[20, 1], [1, 20]] {
        let long = [handle.extract(&Entry::rgb(&mosaic(shape)))];
        let rows = handle.rerank(
            &rgb_entries((0..22).map(|seed| resize(&scene(seed), 480, 360, FilterType::Triangle))),
            &long,
        );
        assert!((0..22).all(|seed| (rows[seed][0].similarity > LINE) == (seed < 20)), "{rows:?}");
    }
}

#[test]
fn the_default_shortlist_goes_on_while_its_end_is_verified() {
    let compact = "profile = 'compact'\n";
    let small = |seed| resize(&scene(seed), 320, 240, FilterType::Triangle);
    let (handle, original) = (Handle::new(compact), small(1));
    let images = (0..260).map(|seed| expose(&original, 0.9, 0.0, 3.0, seed)).chain((2..6).map(small));
    let gallery: Vec<_> = images.map(|image| handle.extract(&Entry::rgb(&image))).collect();
    let verified = |keys: &str| {
        let row = &Handle::new(&format!("{compact}{keys}")).rerank(&[Entry::rgb(&original)], &gallery)[0];
        row.iter().filter(|hit| hit.similarity > LINE).count()
    };
    assert_eq!(
        ["", "shortlist = 100", "shortlist = 10\nextend_shortlist = true"].map(verified),
        [260, 100, 260]
    );
}
