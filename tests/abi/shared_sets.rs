//! Accuracy on the public sets of real photos, where they are at hand.

use std::path::PathBuf;

use hz_rerank::Hit;
use hz_rerank::evaluate::{Metrics, Outcome};
use hz_scenes::{Overlay, overlay};
use image::imageops::{FilterType, flip_horizontal, resize};
use image::{ImageFormat, RgbImage};

use crate::support::*;
use crate::true_matches::{assert_survives_size_clutter_and_darkness, found};

fn files(folder: &str) -> Vec<PathBuf> {
    children(&shared(folder)).iter().flat_map(|class| children(class)).collect()
}

/// The figures with verification, which must not lower the mAP of the shortlist alone.
fn figures(gallery: &str, queries: &str) -> Metrics {
    let (gallery, queries) = (files(gallery), files(queries));
    let (handle, class) =
        (Handle::new(""), |path: &PathBuf| path.parent().unwrap().file_name().unwrap().to_owned());
    let features = [&queries, &gallery]
        .map(|paths| paths.iter().map(|path| handle.extract(&Entry::path(path))).collect::<Vec<_>>());
    let [verified, plain] = [&handle, &Handle::new("shortlist = 0")].map(|handle| {
        let outcomes =
            handle.rerank(&features[0], &features[1]).into_iter().zip(&queries).map(|(row, query)| {
                let hits: Vec<_> = row
                    .iter()
                    .map(|r| Hit {
                        index: r.index as usize,
                        similarity: r.similarity,
                        score: r.score,
                        inliers: 0,
                    })
                    .collect();
                let is_right = |index: usize| class(&gallery[index]) == class(query);
                Outcome::of(
                    &hits,
                    is_right,
                    (0..gallery.len()).filter(|&index| is_right(index)).count(),
                    LINE,
                )
            });
        Metrics::of(&outcomes.collect::<Vec<_>>())
    });
    println!("{verified:?}, from a mAP of {}", plain.map);
    assert!(verified.map >= plain.map);
    verified
}

#[test]
#[ignore = "needs the public data sets"]
fn smvs_is_ranked_and_accepted_rightly() {
    let figures = figures("smvs/gallery", "smvs/query");
    assert!(
        figures.map >= 0.97
            && figures.rank1 >= 0.96
            && figures.accuracy >= 0.88
            && figures.false_alarm_rate <= 0.025
    );
}

#[test]
#[ignore = "needs the public data sets"]
fn grocery_photos_find_their_catalogue_picture() {
    let figures = figures("grocery/catalogue", "grocery/query");
    assert!(
        figures.map >= 0.955
            && figures.rank1 >= 0.935
            && figures.accuracy >= 0.88
            && figures.false_alarm_rate <= 2.3
    );
}

#[test]
#[ignore = "needs the public data sets"]
fn grocery_photos_find_their_class() {
    let figures = figures("grocery/gallery", "grocery/query");
    assert!(
        figures.map >= 0.685
            && figures.rank1 >= 0.77
            && figures.accuracy >= 0.77
            && figures.false_alarm_rate <= 31.0
    );
}

fn real_pictures() -> Vec<RgbImage> {
    let read = |path| {
        image::load_from_memory_with_format(&std::fs::read(path).unwrap(), ImageFormat::Jpeg)
            .unwrap()
            .into_rgb8()
    };
    files("smvs/gallery").iter().step_by(7).map(read).collect()
}

#[test]
#[ignore = "needs the public data sets"]
fn real_photos_are_verified_small_cluttered_and_dark() {
    let pictures = real_pictures();
    let other = |seed: u64| &pictures[(seed as usize + pictures.len() / 2) % pictures.len()];
    assert_survives_size_clutter_and_darkness(&pictures, |seed| {
        resize(other(seed), 800, 600, FilterType::CatmullRom)
    });
}

#[test]
#[ignore = "needs the public data sets"]
fn real_photos_are_not_verified_mirrored_or_by_an_overlay() {
    let pictures = real_pictures();
    assert_eq!(found(&pictures, |picture, _| flip_horizontal(picture)), 0);
    let verified = |kind| {
        let frames =
            pictures.iter().map(|picture| overlay(&resize(picture, 640, 480, FilterType::CatmullRom), kind));
        Handle::new("").verified_among(&rgb_entries(frames))
    };
    println!(
        "tiled and central watermarks: {:?}",
        [Overlay::TiledWatermark, Overlay::CentralWatermark].map(verified)
    );
    assert_eq!([Overlay::Timestamp, Overlay::InfoBars].map(|kind| verified(kind).0), [0, 0]);
}
