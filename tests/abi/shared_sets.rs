//! Accuracy on the public sets of real photos, where they are at hand. The built-in decision has learned from most of them, so
//! these floors only guard against a fall; `make decision` gives the held-out figures.

use std::ffi::c_int;
use std::path::PathBuf;

use hz_rerank::Hit;
use hz_rerank::evaluate::{Metrics, Outcome, average_precision};
use hz_rerank::ffi::hz_result;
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
                        outline: None,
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
            && figures.accuracy >= 0.93
            && figures.false_alarm_rate <= 0.035
    );
}

#[test]
#[ignore = "needs the public data sets"]
fn grocery_photos_find_their_catalogue_picture() {
    let figures = figures("grocery/catalogue", "grocery/query");
    assert!(
        figures.map >= 0.965
            && figures.rank1 >= 0.95
            && figures.accuracy >= 0.885
            && figures.false_alarm_rate <= 0.25
    );
}

#[test]
#[ignore = "needs the public data sets"]
fn grocery_photos_find_their_class() {
    let figures = figures("grocery/gallery", "grocery/query");
    assert!(
        figures.map >= 0.815
            && figures.rank1 >= 0.96
            && figures.accuracy >= 0.945
            && figures.false_alarm_rate <= 1.2
    );
}

/// The mAP and accuracy of the queries that have a positive, and the false alarms of all, on a set with a `truth.json`.
fn figures_by_truth(name: &str) -> [f64; 3] {
    #[derive(serde::Deserialize)]
    struct Truth {
        gallery: Vec<PathBuf>,
        query: Vec<PathBuf>,
        positives: Vec<Vec<c_int>>,
        ignore: Vec<Vec<c_int>>,
    }
    let truth: Truth =
        serde_json::from_slice(&std::fs::read(shared(name).join("truth.json")).unwrap()).unwrap();
    let [queries, gallery] = [&truth.query, &truth.gallery]
        .map(|paths| paths.iter().map(|path| Entry::path(shared(name).join(path))).collect::<Vec<_>>());
    let mut sums = [0.0; 3];
    for ((row, positives), ignore) in
        Handle::new("").rerank(&queries, &gallery).iter().zip(&truth.positives).zip(&truth.ignore)
    {
        let is_right = |hit: &hz_result| positives.contains(&hit.index);
        sums[0] += average_precision(row.iter().map(is_right), positives.len());
        sums[1] += f64::from(is_right(&row[0]) && row[0].similarity > LINE);
        sums[2] += row
            .iter()
            .filter(|hit| hit.similarity > LINE && !is_right(hit) && !ignore.contains(&hit.index))
            .count() as f64;
    }
    let answerable = truth.positives.iter().filter(|positives| !positives.is_empty()).count() as f64;
    [sums[0] / answerable, sums[1] / answerable, sums[2] / queries.len() as f64]
}

#[test]
#[ignore = "needs the public data sets"]
fn places_and_logos_are_accepted_rightly() {
    for (name, floors) in [("night", [0.555, 0.6]), ("streets", [0.445, 0.54]), ("logos", [0.52, 0.78])] {
        let [map, accuracy, false_alarms] = figures_by_truth(name);
        println!("{name}: {map:.3} {accuracy:.3} {false_alarms:.3}");
        assert!(map >= floors[0] && accuracy >= floors[1] && false_alarms <= 0.05, "{name}");
    }
}

#[test]
#[ignore = "needs the public data sets"]
fn every_product_on_a_shelf_is_verified_and_hardly_any_other() {
    let truth: serde_json::Value =
        serde_json::from_slice(&std::fs::read(shared("shelves/truth.json")).unwrap()).unwrap();
    let (handle, products, mut others) = (Handle::new(""), files("shelves/products"), 0);
    let gallery: Vec<_> = products.iter().map(Entry::path).collect();
    for (photo, listed) in truth.as_object().unwrap().iter().filter(|(_, listed)| listed["complete"] == true)
    {
        for hit in &handle.rerank(&[Entry::path(shared("shelves").join(photo))], &gallery)[0] {
            let name = products[hit.index as usize].file_stem().unwrap().to_str().unwrap();
            let is_there = listed["counts"].get(name).is_some();
            assert!(!is_there || hit.similarity > LINE, "{photo}: {name}");
            others += usize::from(!is_there && hit.similarity > LINE);
        }
    }
    println!("{others} others");
    assert!(others <= 2);
}

/// These pairs were rendered by another program, and the decision has learned from none of them.
#[test]
#[ignore = "needs the public data sets"]
fn sample_cases_get_their_verdict() {
    let mut wrong = Vec::new();
    for (side, is_same) in [("cases/different", false), ("cases/same", true)] {
        for kind in children(&shared(side)).iter().filter(|kind| !kind.ends_with("slant-of-70-degrees")) {
            let handle = Handle::new(if kind.to_str().unwrap().ends_with("large-photo") {
                "detail = 'full'"
            } else {
                ""
            });
            let is_wrong = |pair: &&[PathBuf]| {
                (handle.pair(&Entry::path(&pair[0]), &Entry::path(&pair[1])).similarity > LINE) != is_same
            };
            wrong.extend(children(kind).chunks(2).filter(is_wrong).map(|pair| pair[0].clone()));
        }
    }
    let flavours = children(&shared("cases/different/one-design-two-colours"));
    let refused = Handle::new("").pair(&Entry::path(&flavours[0]), &Entry::path(&flavours[1]));
    assert!(refused.points.len() > 100 && refused.refusal.unwrap().contains("share a part"));
    // That one is a plain cube, which has too few features.
    assert_eq!(wrong, [shared("cases/same/dim-and-noisy/0-a.jpg")]);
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
    let kinds = [Overlay::Timestamp, Overlay::InfoBars, Overlay::TiledWatermark, Overlay::CentralWatermark];
    let counts = kinds.map(|kind| verified(kind).0);
    println!("of 1,722 pairs under a timestamp, info bars, a tiled and a central watermark: {counts:?}");
    assert!(counts[..2] == [0, 0] && counts.iter().all(|&count| count <= 17));
}
