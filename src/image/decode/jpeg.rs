//! JPEG, decoded as brightness alone and at a reduced size where that will do.

use image::metadata::Orientation as Exif;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};
use zune_jpeg::{JpegDecoder, JpegScale};

use super::super::orient::Orientation;
use super::super::pixels::{PixelFormat, check_size};
use super::{Decoded, MayShrink};
use crate::error::{Error, Result, error};
use crate::runtime::memory;

pub(super) const END: [u8; 2] = [0xFF, 0xD9];
const START_OF_SCAN: [u8; 2] = [0xFF, 0xDA];
/// The height of the tallest row of blocks that a sampling can give.
const BLOCK_ROW_PX: usize = 32;

pub(super) fn decode(bytes: &[u8], in_colour: bool, may_shrink: MayShrink) -> Result<Decoded> {
    decode_common(bytes, in_colour, may_shrink).or_else(|error| decode_rare(bytes).unwrap_or(Err(error)))
}

/// A sampling factor of 3, or chroma that is finer than brightness, is left to the slower decoder that TIFF files
/// use. `None` for any other file.
fn decode_rare(bytes: &[u8]) -> Option<Result<Decoded>> {
    let options = oxiarc_jpeg::DecodeOptions {
        output_color_space: Some(oxiarc_jpeg::ColorSpace::Rgb),
        ..Default::default()
    };
    let mut decoder = oxiarc_jpeg::Decoder::with_options(bytes, options);
    let info = decoder.read_info().ok()?;
    let luma = info.components().first()?;
    info.components().iter().find(|own| own.h == 3 || own.h > luma.h || own.v > luma.v)?;
    let size = [info.width, info.height].map(usize::from);
    let orientation = orientation(decoder.exif());
    Some(check_size(size[0], size[1]).and_then(|()| {
        let mut data = memory::zeroed(3 * size[0] * size[1], "the pixels")?;
        // The decoder holds every coefficient and every sample, in 16 bits each.
        let _claim = memory::claim(6 * data.len() + 2 * bytes.len(), "decoding")?;
        decoder.decode_into(&mut data).map_err(|cause| super::corrupt("JPEG", cause))?;
        Ok(Decoded { data, format: PixelFormat::Rgb, size, shrink: 1, orientation })
    }))
}

fn orientation(exif: Option<&[u8]>) -> Orientation {
    Orientation::from_exif(exif.and_then(Exif::from_exif_chunk).map_or(1, Exif::to_exif))
}

fn decode_common(bytes: &[u8], in_colour: bool, may_shrink: MayShrink) -> Result<Decoded> {
    let options =
        DecoderOptions::default().set_strict_mode(false).set_max_width(1 << 16).set_max_height(1 << 16);
    let mut decoder = Box::new(JpegDecoder::new_with_options(ZCursor::new(bytes), options));
    decoder.decode_headers().map_err(failure)?;
    let size: [usize; 2] = decoder.dimensions().unwrap_or_default().into();
    check_size(size[0], size[1])?;
    let orientation = orientation(decoder.exif().map(|chunk| &chunk[..]));
    let (space, format) = match decoder.input_colorspace() {
        Some(ColorSpace::Luma) => (ColorSpace::Luma, PixelFormat::Gray8),
        Some(ColorSpace::YCbCr) if !in_colour => (ColorSpace::Luma, PixelFormat::Gray8),
        _ => (ColorSpace::RGB, PixelFormat::Rgb),
    };
    let (shrink, scale) = match may_shrink(size, orientation)? {
        8.0.. => (8, Some(JpegScale::Eighth)),
        4.0.. => (4, Some(JpegScale::Quarter)),
        2.0.. => (2, Some(JpegScale::Half)),
        _ => (1, None),
    };
    let options = options.jpeg_set_out_colorspace(space).jpeg_set_scale(scale);
    decoder.set_options(options);
    let length = size[0].div_ceil(shrink) * size[1].div_ceil(shrink) * format.pixel_bytes();
    let mut data = memory::zeroed(length, "the pixels")?;

    // In incremental mode, data that ends early is an error and not a grey remainder.
    decoder.set_incremental_mode(!bytes.ends_with(&END));
    let outcome = match decoder.decode_into(&mut data) {
        Err(cause) if !cause.is_recoverable_eof() => Err(cause),
        // Cameras and cut transfers leave the end marker out, which loses little or nothing of the picture.
        Err(_) if is_in_last_rows(&decoder) => {
            decoder.set_incremental_mode(false);
            decoder.decode_into(&mut data)
        }
        Err(_) if decoder.decoded_scanlines() == Some(0) && is_in_last_pass(bytes) => {
            drop(decoder);
            let mut ended = memory::with_capacity(bytes.len() + END.len(), "the file")?;
            ended.extend(bytes.iter().chain(&END));
            let mut strict = Box::new(JpegDecoder::new_with_options(
                ZCursor::new(&ended[..]),
                options.set_strict_mode(true),
            ));
            strict.decode_into(&mut data)
        }
        outcome => outcome,
    };
    outcome.map_err(failure)?;
    Ok(Decoded { data, format, size, shrink, orientation })
}

fn is_in_last_rows(decoder: &JpegDecoder<ZCursor<&[u8]>>) -> bool {
    let rows = decoder.decoded_scanlines().zip(decoder.output_dimensions());
    rows.is_some_and(|(decoded, (_, height))| decoded > 0 && decoded + BLOCK_ROW_PX >= height)
}

/// Whether the last scan gives the lowest bit of the highest frequency, as those that end a progression do.
fn is_in_last_pass(bytes: &[u8]) -> bool {
    let parameters = bytes.windows(2).rposition(|marker| marker == START_OF_SCAN).and_then(|start| {
        let length = u16::from_be_bytes(*bytes[start + 2..].first_chunk()?);
        bytes.get(..start + 2 + usize::from(length))?.last_chunk()
    });
    parameters.is_some_and(|&[last_coefficient, bits]| last_coefficient == 63 && bits & 0x0F == 0)
}

/// The decoder allocates fallibly, and tells a lack of memory from bad data only by its words.
fn failure(cause: DecodeErrors) -> Error {
    match cause {
        DecodeErrors::FormatStatic(message) if message.starts_with("Could not allocate") => {
            error!(Limit, "there is not enough memory for decoding the JPEG: {message}")
        }
        cause => super::corrupt("JPEG", cause),
    }
}
