//! Every way of passing one image gives the same features.

use hz_rerank::ffi::*;
use hz_scenes::scene;
use image::imageops::{FilterType, crop_imm, grayscale, resize, rotate90, rotate180, rotate270};
use image::{GrayImage, ImageFormat, RgbImage};

use crate::support::*;

/// Rows of `pixel`'s bytes, each followed by `padding` bytes of noise but the last.
fn lay_out<const N: usize>(
    image: &GrayImage,
    padding: usize,
    pixel: impl Fn(u8) -> [u8; N],
) -> (usize, Vec<u8>) {
    let rows: Vec<Vec<u8>> =
        image.rows().map(|row| row.flat_map(|value| pixel(value[0])).collect()).collect();
    let noise: Vec<u8> = (0..padding).map(|index| (index * 97) as u8).collect();
    (rows[0].len() + padding, rows.join(&noise[..]))
}

fn odd_sized_gray() -> GrayImage {
    grayscale(&crop_imm(&scene(1), 0, 0, 333, 251).to_image())
}

#[test]
fn every_pixel_format_and_stride_gives_the_same_features() {
    let (handle, gray) = (Handle::new(""), odd_sized_gray());
    let expected = handle.extract(&Entry::encoded(encode(gray.clone(), ImageFormat::Png)));
    assert!(expected.info().count > 300);
    for padding in [0, 13] {
        let layouts = [
            (
                vec![HZ_FORMAT_GRAY8, HZ_FORMAT_NV12, HZ_FORMAT_NV21, HZ_FORMAT_I420],
                lay_out(&gray, padding, |v| [v]),
            ),
            (vec![HZ_FORMAT_YUYV], lay_out(&gray, padding, |v| [v, 128])),
            (vec![HZ_FORMAT_RGB, HZ_FORMAT_BGR], lay_out(&gray, padding, |v| [v; 3])),
            (vec![HZ_FORMAT_RGBA, HZ_FORMAT_BGRA], lay_out(&gray, padding, |v| [v, v, v, 255])),
            (vec![HZ_FORMAT_RGBA, HZ_FORMAT_BGRA], lay_out(&gray, padding, |v| [v, v, v, 0])),
        ];
        for (formats, (stride, bytes)) in layouts {
            for format in formats {
                let features =
                    handle.extract(&Entry::pixels(format, gray.dimensions(), stride, bytes.clone()));
                assert!(features.to_bytes() == expected.to_bytes(), "format {format}, padding {padding}");
            }
        }
    }
}

#[test]
fn channel_order_is_honoured() {
    let (handle, image) = (Handle::new(""), scene(2));
    let features = |format, pixel: fn([u8; 3]) -> Vec<u8>| {
        let bytes = image.pixels().flat_map(|rgb| pixel(rgb.0)).collect();
        handle.extract(&Entry::pixels(format, image.dimensions(), 0, bytes)).to_bytes()
    };
    let expected = features(HZ_FORMAT_RGB, |[r, g, b]| vec![r, g, b]);
    assert!(features(HZ_FORMAT_BGR, |[r, g, b]| vec![b, g, r]) == expected);
    assert!(features(HZ_FORMAT_RGBA, |[r, g, b]| vec![r, g, b, 255]) == expected);
    assert!(features(HZ_FORMAT_BGRA, |[r, g, b]| vec![b, g, r, 255]) == expected);
    assert!(features(HZ_FORMAT_BGR, |[r, g, b]| vec![r, g, b]) != expected);
}

#[test]
fn quarter_turns_and_regions_refer_to_the_upright_image() {
    let (handle, upright) = (Handle::new(""), crop_imm(&scene(3), 0, 0, 501, 377).to_image());
    for region in [[0; 4], [33, 50, 401, 222]] {
        let expected = handle.extract(&Entry::rgb(&upright).region(region)).to_bytes();
        for (turns, stored) in [(1, rotate270(&upright)), (2, rotate180(&upright)), (3, rotate90(&upright))] {
            let entry = Entry::rgb(&stored).region(region).with(|image| image.quarter_turns = turns);
            assert!(handle.extract(&entry).to_bytes() == expected, "{turns} turns, {region:?}");
        }
    }
}

#[test]
fn a_region_of_a_turned_jpeg_that_is_decoded_small_is_placed_exactly() {
    let (handle, image) = (Handle::new(""), scene(4));
    let large = resize(&image, 2563, 1923, FilterType::CatmullRom);
    let entry =
        Entry::encoded(encode(rotate180(&large), ImageFormat::Jpeg)).with(|image| image.quarter_turns = 2);
    let pair = handle.pair(&Entry::rgb(&image), &entry.region([201, 103, 2200, 1700]));
    let truth = |[x, y]: [f64; 2]| [(x + 0.5) * 2563.0 / 640.0 - 0.5, (y + 0.5) * 1923.0 / 480.0 - 0.5];
    let error = worst_error(pair.transform, truth);
    assert!(error < 0.24, "{error}");
}

#[test]
fn kinds_of_entry_mix_in_one_call() {
    let (handle, folder) = (Handle::new(""), tempfile::tempdir().unwrap());
    let png = encode(scene(5), ImageFormat::Png);
    let features = handle.extract(&Entry::encoded(png.clone()));
    let gbk_name = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"\xd5\xd5\xc6\xac 1.dat");
    let files = [
        (folder.path().join(gbk_name), png.clone()),
        (folder.path().join("=照片<script>.jpg"), features.to_bytes()),
    ];
    let mut gallery =
        vec![Entry::rgb(&scene(5)), Entry::encoded(png), Entry::encoded(features.to_bytes()), features];
    for (path, bytes) in files {
        std::fs::write(&path, bytes).unwrap();
        gallery.push(Entry::path(path));
    }
    let row = &handle.rerank(&[Entry::rgb(&photo_of(5))], &gallery)[0];
    assert!(row[0].similarity > LINE);
    assert!(row.iter().zip(0..).all(|(&result, index)| result == hz_result { index, ..row[0] }), "{row:?}");
}

#[test]
fn bare_frames_are_pixels_whatever_they_begin_with() {
    let handle = Handle::new("[frames]\nwidth = 333\nheight = 251\nformat = 'nv12'\nstride = 340");
    for start in [&b"\0"[..], b"/etc/hostname\0", b"\xFFHZIMAGx"] {
        let mut gray = odd_sized_gray();
        gray.as_mut()[..start.len()].copy_from_slice(start);
        let (stride, frame) = lay_out(&gray, 7, |value| [value]);
        let bare = Entry::given(|out| unsafe { hz_extract(handle.0, frame.as_ptr().cast(), out) }).unwrap();
        let tagged = handle.extract(&Entry::pixels(HZ_FORMAT_GRAY8, gray.dimensions(), stride, frame));
        assert!(bare.info().count > 300 && bare.to_bytes() == tagged.to_bytes());
    }
}

#[test]
fn blank_and_tiny_images_match_nothing_and_the_batch_goes_on() {
    let strip = |width, height| resize(&scene(6), width, height, FilterType::Nearest);
    let images = [
        RgbImage::new(640, 480),
        strip(1, 1),
        strip(1, 5000),
        strip(1024, 8),
        strip(17, 16),
        strip(16, 9000),
        scene(6),
    ];
    let entries = rgb_entries(images);
    let rankings = Handle::new("").rerank(&entries, &entries);
    assert!(rankings[..4].iter().flatten().all(|result| result.similarity == 0.0));
    assert!(
        rankings[6][0].index == 6 && rankings[6][0].similarity > LINE && rankings[6][1].similarity < LINE
    );
}
