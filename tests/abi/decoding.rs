//! Image files as people save them.

use hz_rerank::ffi::*;
use hz_scenes::scene;
use image::codecs::{jpeg::JpegEncoder, png::PngEncoder};
use image::imageops::{flip_horizontal as flip, flip_vertical, grayscale, rotate90, rotate180, rotate270};
use image::{ImageBuffer, ImageEncoder, ImageFormat, Luma, RgbImage, RgbaImage};

use crate::support::*;

fn with_orientation(mut encoder: impl ImageEncoder, image: &RgbImage, orientation: u8) {
    let exif = [&b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"[..], &[orientation], &[0; 7]].concat();
    encoder.set_exif_metadata(exif).unwrap();
    image.write_with_encoder(encoder).unwrap();
}

#[test]
fn all_eight_exif_orientations_give_the_upright_result() {
    let (handle, up) = (Handle::new(""), scene(1));
    let expected = handle.extract(&Entry::rgb(&up));
    let stored = [
        up.clone(),
        flip(&up),
        rotate180(&up),
        flip_vertical(&up),
        flip(&rotate90(&up)),
        rotate270(&up),
        flip(&rotate270(&up)),
        rotate90(&up),
    ];
    for (orientation, image) in (1..).zip(stored) {
        let (mut png, mut jpeg) = (Vec::new(), Vec::new());
        with_orientation(PngEncoder::new(&mut png), &image, orientation);
        with_orientation(JpegEncoder::new_with_quality(&mut jpeg, 95), &image, orientation);
        assert!(handle.extract(&Entry::encoded(png)).to_bytes() == expected.to_bytes(), "{orientation}");
        let pair = handle.pair(&Entry::encoded(jpeg), &expected);
        assert!(
            pair.points.len() > 700 && worst_error(pair.transform, |point| point) < 0.05,
            "{orientation}"
        );
    }
}

#[test]
fn lossless_formats_give_the_features_of_their_pixels() {
    let (handle, image) = (Handle::new(""), scene(2));
    let expected = handle.extract(&Entry::rgb(&image)).to_bytes();
    for format in [ImageFormat::Png, ImageFormat::Bmp, ImageFormat::WebP, ImageFormat::Pnm] {
        assert!(
            handle.extract(&Entry::encoded(encode(image.clone(), format))).to_bytes() == expected,
            "{format:?}"
        );
    }
}

#[test]
fn ten_bits_in_a_sixteen_bit_file_keep_their_detail() {
    let (handle, gray) = (Handle::new(""), grayscale(&scene(3)));
    let deep = ImageBuffer::from_fn(640, 480, |x, y| Luma([4 * u16::from(gray.get_pixel(x, y)[0])]));
    let features = [encode(deep, ImageFormat::Png), encode(gray, ImageFormat::Png)]
        .map(|png| handle.extract(&Entry::encoded(png)));
    assert!(features[0].to_bytes() == features[1].to_bytes());
}

#[test]
fn hidden_pixels_make_no_features() {
    let (handle, image) = (Handle::new(""), scene(4));
    let features = |visible_from: u32| {
        let cut = RgbaImage::from_fn(640, 480, |x, y| {
            let [r, g, b] = image.get_pixel(x, y).0;
            [r, g, b, if x >= visible_from { 255 } else { 0 }].into()
        });
        handle.extract(&Entry::encoded(encode(cut, ImageFormat::Png)))
    };
    assert_eq!(features(640).info().count, 0);
    let half = features(320);
    assert!(
        half.info().count > 300 && half.keypoints().iter().all(|[x, _, scale, _]| x + 4.0 * scale > 320.0)
    );
}

#[test]
fn files_that_cannot_be_decoded_say_why() {
    let fails = |bytes: &[u8], code, words| {
        assert_fails(Handle::new("").try_extract(&Entry::encoded(bytes.to_vec())), code, words)
    };
    let (png, mut jpeg) = (encode(scene(5), ImageFormat::Png), encode(scene(5), ImageFormat::Jpeg));
    fails(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", HZ_ERROR_FORMAT, &["HEIC"]);
    fails(b"some text", HZ_ERROR_FORMAT, &["supported image"]);
    fails(b"", HZ_ERROR_FORMAT, &["empty"]);
    fails(&png[..png.len() / 2], HZ_ERROR_FORMAT, &["PNG", "truncated"]);
    fails(&jpeg[..jpeg.len() / 2], HZ_ERROR_FORMAT, &["JPEG", "truncated"]);
    fails(b"P5 60000 60000 255 ", HZ_ERROR_LIMIT, &["60000 × 60000", "268435456"]);
    let frame_header = jpeg.windows(2).position(|marker| marker == [0xFF, 0xC0]).unwrap();
    jpeg[frame_header + 5..][..4].copy_from_slice(&[60_000u16.to_be_bytes(); 2].concat());
    fails(&jpeg, HZ_ERROR_LIMIT, &["60000 × 60000", "268435456"]);
}

#[test]
fn a_jpeg_decodes_without_its_end_marker_and_with_bytes_after_it() {
    let (handle, jpeg) = (Handle::new(""), encode(scene(6), ImageFormat::Jpeg));
    let expected = handle.extract(&Entry::encoded(jpeg.clone())).to_bytes();
    for bytes in [jpeg[..jpeg.len() - 2].to_vec(), [&jpeg[..], &[0x55; 5000]].concat()] {
        assert!(handle.extract(&Entry::encoded(bytes)).to_bytes() == expected);
    }
}

#[test]
#[ignore = "needs the public data sets"]
fn the_public_sample_files_all_decode() {
    let root = shared("image-files");
    let handle = Handle::new("");
    let files: Vec<_> = children(&root)
        .iter()
        .flat_map(|folder| children(folder))
        .filter(|path| path.extension().is_some())
        .collect();
    let failures: Vec<_> =
        files.iter().filter_map(|path| handle.try_extract(&Entry::path(path)).err()).collect();
    assert!(files.len() > 150 && failures.is_empty(), "{failures:#?}");
    let portrait = |orientation: u8| Entry::path(root.join(format!("exif/Portrait_{orientation}.jpg")));
    for orientation in 0..=8 {
        let pair = handle.pair(&portrait(orientation), &portrait(1));
        assert!(pair.similarity > LINE && worst_error(pair.transform, |point| point) < 0.4, "{orientation}");
    }
}
