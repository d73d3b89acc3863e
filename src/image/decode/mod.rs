//! Image files, told apart by their content.

mod depth;
#[allow(unsafe_code)]
mod heif;
mod jpeg;
mod tiff;

use std::fmt::Display;
use std::io::Cursor;

use image::codecs::{bmp, gif, png, pnm, webp};
use image::metadata::Orientation as Exif;
use image::{ImageDecoder, ImageFormat, ImageResult};

use super::orient::Orientation;
use super::pixels::{MAX_PIXELS, PixelFormat, check_size};
use crate::error::{Error, Result, ensure, error};
use crate::runtime::memory;
use depth::Sample;

const SUPPORTED: &str = "JPEG, PNG, HEIC, AVIF, BMP, GIF, WebP, TIFF and PNM are";

/// Packed pixels of 8 bits a channel, as they are stored.
pub(super) struct Decoded {
    pub data: Vec<u8>,
    pub format: PixelFormat,
    /// The width and height of the file's image, of which each pixel here stands for `shrink` × `shrink`.
    pub size: [usize; 2],
    pub shrink: usize,
    pub orientation: Orientation,
}

/// Says, for a stored size and orientation, by what factor the pixels may be reduced.
pub(super) type MayShrink<'a> = &'a dyn Fn([usize; 2], Orientation) -> Result<f64>;

/// The decoder that a file needs.
#[derive(Clone, Copy)]
pub(crate) enum Codec {
    Jpeg,
    Tiff,
    /// HEIC or AVIF, by that name.
    Heif(&'static str),
    Other(ImageFormat),
}

impl Codec {
    /// By a file's first bytes.
    pub fn of(head: &[u8]) -> Result<Self> {
        ensure!(!head.is_empty(), Format, "the file is empty");
        match head {
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Ok(Self::Tiff),
            [_, _, _, _, b'f', b't', b'y', b'p', brand @ ..] => match brand {
                [b'h', b'e', ..] | [b'm', b'i' | b's', b'f', ..] => Ok(Self::Heif("HEIC")),
                [b'a', b'v', b'i', b'f' | b's', ..] => Ok(Self::Heif("AVIF")),
                _ => Err(error!(Format, "MP4 or QuickTime is not supported; {SUPPORTED}")),
            },
            _ => match image::guess_format(head) {
                Ok(ImageFormat::Jpeg) => Ok(Self::Jpeg),
                Ok(
                    format @ (ImageFormat::Png
                    | ImageFormat::Gif
                    | ImageFormat::WebP
                    | ImageFormat::Bmp
                    | ImageFormat::Pnm),
                ) => Ok(Self::Other(format)),
                Ok(format) => Err(error!(Format, "{format:?} is not supported; {SUPPORTED}")),
                Err(_) => Err(error!(Format, "neither a features file nor a supported image; {SUPPORTED}")),
            },
        }
    }

    /// Whether a file that ends in these bytes is known to be whole.
    pub fn is_ended_by(self, tail: &[u8]) -> bool {
        match self {
            Self::Jpeg => tail.ends_with(&jpeg::END),
            Self::Other(ImageFormat::Png) => tail.ends_with(b"IEND\xAE\x42\x60\x82"),
            _ => false,
        }
    }
}

pub(super) fn decode(bytes: &[u8], in_colour: bool, may_shrink: MayShrink) -> Result<Decoded> {
    match Codec::of(bytes)? {
        Codec::Jpeg => jpeg::decode(bytes, in_colour, may_shrink),
        Codec::Tiff => tiff::decode(bytes),
        Codec::Heif(name) => heif::decode(bytes, name),
        Codec::Other(format) => decode_other(bytes, format),
    }
}

fn decode_other(bytes: &[u8], format: ImageFormat) -> Result<Decoded> {
    let corrupt = |cause| corrupt(&format!("{format:?}").to_uppercase(), cause);
    let mut decoder = open_other(Cursor::new(bytes), format).map_err(corrupt)?;
    let size = <[u32; 2]>::from(decoder.dimensions()).map(|side| side as usize);
    check_size(size[0], size[1])?;
    let orientation = Orientation::from_exif(decoder.orientation().map_or(1, Exif::to_exif));
    let colour = decoder.color_type();
    let mut data = memory::zeroed(decoder.total_bytes().try_into().unwrap_or(usize::MAX), "the pixels")?;
    // The decoders of WebP and GIF keep whole frames of their own; the others work by rows.
    let scratch_per_pixel = match format {
        ImageFormat::WebP => 9,
        ImageFormat::Gif => 5,
        _ => 0,
    };
    let scratch =
        memory::claim(scratch_per_pixel * size[0] * size[1] + 64 * size[0] + bytes.len(), "decoding")?;
    decoder.read_image(&mut data).map_err(corrupt)?;
    drop(scratch);

    let channels = usize::from(colour.channel_count());
    let sample = match colour.bytes_per_pixel() / colour.channel_count() {
        1 => Sample::U8,
        2 => Sample::U16,
        _ => Sample::F32,
    };
    depth::narrow(&mut data, sample, channels, if colour.has_color() { 3 } else { 1 });
    let (data, format) = match channels {
        1 => (data, PixelFormat::Gray8),
        2 => (grey_alpha_to_rgba(&data)?, PixelFormat::Rgba),
        3 => (data, PixelFormat::Rgb),
        _ => (data, PixelFormat::Rgba),
    };
    Ok(Decoded { data, format, size, shrink: 1, orientation })
}

/// The crate's own reader would bring in a second copy of the JPEG decoder.
fn open_other<'a>(file: Cursor<&'a [u8]>, format: ImageFormat) -> ImageResult<Box<dyn ImageDecoder + 'a>> {
    let mut limits = image::Limits::no_limits();
    limits.max_alloc = Some(8 * MAX_PIXELS);
    Ok(match format {
        ImageFormat::Png => Box::new(png::PngDecoder::with_limits(file, limits)?),
        ImageFormat::Gif => Box::new(gif::GifDecoder::new(file)?),
        ImageFormat::WebP => Box::new(webp::WebPDecoder::new(file)?),
        ImageFormat::Bmp => Box::new(bmp::BmpDecoder::new(file)?),
        _ => Box::new(pnm::PnmDecoder::new(file)?),
    })
}

fn grey_alpha_to_rgba(pixels: &[u8]) -> Result<Vec<u8>> {
    let mut rgba = memory::with_capacity(2 * pixels.len(), "the pixels")?;
    rgba.extend(pixels.as_chunks().0.iter().flat_map(|&[grey, alpha]| [grey, grey, grey, alpha]));
    Ok(rgba)
}

fn corrupt(format: &str, cause: impl Display) -> Error {
    let cause = cause.to_string();
    error!(Format, "the {format} data is corrupt, truncated or of an unsupported kind: {}", cause.trim())
}
