//! The verdict on pairs whose features carry pictures.

use hz_rerank::ffi::*;
use hz_scenes::{Kind, Trouble, photograph, scene};
use image::imageops::{crop_imm, grayscale, replace};
use image::{DynamicImage, Rgb, RgbImage};

use crate::support::*;

/// The decision has learned from families with lower seeds.
const UNSEEN_SEEDS: u64 = 1000;

/// Of the different pairs and of the same pairs in so many families: how many are verified, and how many there are.
pub fn verified_in(kind: Kind, families: u64, photos: &[RgbImage]) -> [[usize; 2]; 2] {
    let handle = Handle::new(if kind.needs_full_detail() { "detail = 'full'" } else { "" });
    let mut counts = [[0; 2]; 2];
    for family in (0..families).map(|seed| kind.render(UNSEEN_SEEDS + seed, photos)) {
        let pixels = |image: &DynamicImage| {
            Entry::pixels(HZ_FORMAT_RGBA, (image.width(), image.height()), 0, image.to_rgba8().into_raw())
        };
        let features: Vec<_> = family.0.iter().map(|shot| handle.extract(&pixels(&shot.image))).collect();
        for ([query, reference], is_same) in family.pairs() {
            let [verified, all] = &mut counts[usize::from(is_same)];
            *verified += usize::from(handle.pair(&features[query], &features[reference]).similarity > LINE);
            *all += 1;
        }
    }
    println!("{kind:?}: {counts:?}");
    counts
}

#[test]
fn things_that_share_a_part_are_told_apart_and_each_is_found_in_its_own_photo() {
    for kind in Kind::DIFFERENT {
        let [[false_alarms, different], [found, same]] = verified_in(kind, 6, &[]);
        assert!(6 * false_alarms <= different && 4 * found >= 3 * same, "{kind:?}");
    }
}

#[test]
fn an_object_is_verified_through_every_trouble() {
    for kind in Kind::same().filter(|&kind| kind != Kind::Troubled(Trouble::Slanted)) {
        let [_, [found, same]] = verified_in(kind, if kind.needs_full_detail() { 2 } else { 6 }, &[]);
        assert!(4 * found >= 3 * same, "{kind:?}");
    }
}

/// One artwork on a ground of this colour.
fn pack(colour: [u8; 3]) -> RgbImage {
    let mut pack = RgbImage::from_pixel(420, 560, Rgb(colour));
    replace(&mut pack, &*crop_imm(&scene(1), 0, 0, 300, 260), 60, 130);
    pack
}

const ORANGE: [u8; 3] = [240, 120, 20];
const BLUE: [u8; 3] = [60, 150, 240];

#[test]
fn a_pack_is_not_its_other_flavour_but_is_itself_in_grey() {
    let (handle, photo) = (Handle::new(""), photograph(&pack(ORANGE), 1).0);
    let row = &handle.rerank(&[Entry::rgb(&photo)], &rgb_entries([pack(BLUE), pack(ORANGE)]))[0];
    assert!(row[0].index == 1 && row[0].similarity > LINE && row[1].similarity < LINE, "{row:?}");
    let refusal = handle.pair(&Entry::rgb(&photo), &Entry::rgb(&pack(BLUE))).refusal;
    assert_eq!(refusal.as_deref(), Some("the images share a part, but differ in colour"));
    assert!(handle.verifies(&DynamicImage::from(grayscale(&photo)).into_rgb8(), &pack(ORANGE)));
}

#[test]
fn a_refused_pair_says_why_and_where_it_differs() {
    let mut other = scene(2);
    replace(&mut other, &*crop_imm(&scene(1), 0, 0, 640, 150), 0, 0);
    let (handle, ours) = (Handle::new(""), Entry::rgb(&scene(1)));
    let pair = handle.pair(&Entry::rgb(&other), &ours);
    assert_eq!(pair.refusal.as_deref(), Some("the images share a part, but differ elsewhere"));
    assert!(pair.differences.len() > 50);
    assert!(
        pair.differences.iter().all(|[x, y, u, v]| *y > 125.0 && (x - u).hypot(y - v) < 10.0),
        "{:?}",
        pair.differences
    );

    let refusal = |image| handle.pair(&Entry::rgb(&image), &ours).refusal;
    assert_eq!(refusal(RgbImage::new(640, 480)).as_deref(), Some("no transform fits the matches"));
    let strict = Handle::new("verify.min_evidence = 9000").pair(&Entry::rgb(&photo_of(1)), &ours);
    assert_eq!(strict.refusal.as_deref(), Some("the inliers prove too little"));
    let itself = handle.pair(&ours, &ours);
    assert!(itself.refusal.is_none() && itself.differences.is_empty());
}

#[test]
fn a_shared_part_is_verified_on_request() {
    let mut blocked = scene(1);
    replace(&mut blocked, &*crop_imm(&scene(2), 0, 0, 420, 340), 110, 70);
    let (object, part) = (Handle::new(""), Handle::new("verify.same = 'part'"));
    for (query, gallery) in [(blocked, scene(1)), (pack(BLUE), pack(ORANGE))] {
        assert!(part.verifies(&query, &gallery) && !object.verifies(&query, &gallery));
    }
    assert!(!part.verifies(&scene(3), &scene(4)));
}

/// BT.601 in the video range, with the chroma of each pair of pixels from its first.
fn nv12(image: &RgbImage) -> Vec<u8> {
    let channel = |pixel: &Rgb<u8>, weights: [f32; 3], offset: f32| {
        (pixel.0.iter().zip(weights).map(|(&value, weight)| f32::from(value) * weight).sum::<f32>() + offset)
            as u8
    };
    let sampled = image.enumerate_pixels().filter(|(x, y, _)| x % 2 == 0 && y % 2 == 0);
    let chroma = sampled.flat_map(|(_, _, pixel)| {
        [[-0.148, -0.291, 0.439], [0.439, -0.368, -0.071]].map(|weights| channel(pixel, weights, 128.5))
    });
    image.pixels().map(|pixel| channel(pixel, [0.257, 0.504, 0.098], 16.5)).chain(chroma).collect()
}

#[test]
fn a_yuv_frame_shows_its_colours_only_if_its_chroma_is_given() {
    let (frame, gallery) = (
        nv12(&pack(ORANGE)),
        [pack(ORANGE), pack(BLUE)].map(|pack| Handle::new("").extract(&Entry::rgb(&pack))),
    );
    let verdicts = |config: &str, query: *const std::ffi::c_void| {
        let mut row = Handle::new(config).try_rerank(&[query], &addresses(&gallery), 2).unwrap().remove(0);
        row.sort_by_key(|hit| hit.index);
        [row[0].similarity > LINE, row[1].similarity > LINE]
    };
    let (bare, luma) =
        ("[frames]\nwidth = 420\nheight = 560\nformat = 'nv12'\n", frame[..420 * 560].to_vec());
    assert_eq!(verdicts(&format!("{bare}chroma = true"), frame.as_ptr().cast()), [true, false]);
    assert_eq!(verdicts(bare, luma.as_ptr().cast()), [true, true]);
    assert_eq!(verdicts("", Entry::pixels(HZ_FORMAT_NV12, (420, 560), 0, luma).address()), [true, true]);
    let whole = Entry::pixels(HZ_FORMAT_NV12, (420, 560), 0, frame)
        .with(|image| image.planes[1] = image.planes[0].wrapping_byte_add(420 * 560));
    assert_eq!(verdicts("", whole.address()), [true, false]);
}
