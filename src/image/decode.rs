//! Image files, told apart by their content.

use std::fmt::Display;
use std::io::Cursor;

use image::metadata::Orientation as Exif;
use image::{ColorType, ImageDecoder, ImageFormat, ImageReader};
use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};
use zune_jpeg::{JpegDecoder, JpegScale};

use super::crop::Stored;
use super::orient::Orientation;
use super::{MAX_PIXELS, PixelFormat, Pixels, allocate, check_size};
use crate::error::{Error, Result, ensure, error};

const SUPPORTED: &str = "JPEG, PNG, BMP, GIF, WebP, TIFF and PNM are";

pub(super) struct Decoded {
    data: Vec<u8>,
    format: PixelFormat,
    size: [usize; 2],
    shrink: usize,
    orientation: Orientation,
}

impl Decoded {
    /// `may_shrink` says, for a stored size and orientation, by what factor the pixels may be reduced.
    pub fn new(
        bytes: &[u8],
        in_colour: bool,
        may_shrink: impl FnOnce([usize; 2], Orientation) -> Result<f64>,
    ) -> Result<Self> {
        ensure!(!bytes.is_empty(), Format, "the file is empty");
        if let Some([_, _, _, _, b'f', b't', b'y', b'p', brand @ ..]) = bytes.first_chunk::<12>() {
            let name = match brand {
                [b'h', b'e', ..] | b"mif1" | b"msf1" => "HEIC (HEIF)",
                b"avif" | b"avis" => "AVIF",
                _ => "MP4 or QuickTime",
            };
            return Err(error!(Format, "{name} is not supported; {SUPPORTED}"));
        }
        match image::guess_format(bytes) {
            Ok(ImageFormat::Jpeg) => Self::jpeg(bytes, in_colour, may_shrink),
            Ok(format) if format.reading_enabled() => Self::other(bytes, format),
            Ok(format) => Err(error!(Format, "{format:?} is not supported; {SUPPORTED}")),
            Err(_) => Err(error!(Format, "neither a features file nor a supported image; {SUPPORTED}")),
        }
    }

    /// Decodes brightness alone, and at a reduced size, where that will do.
    fn jpeg(
        bytes: &[u8],
        in_colour: bool,
        may_shrink: impl FnOnce([usize; 2], Orientation) -> Result<f64>,
    ) -> Result<Self> {
        let corrupt = |cause| corrupt(ImageFormat::Jpeg, cause);
        let options =
            DecoderOptions::default().set_strict_mode(false).set_max_width(1 << 16).set_max_height(1 << 16);
        let mut decoder = Box::new(JpegDecoder::new_with_options(ZCursor::new(bytes), options));
        decoder.decode_headers().map_err(corrupt)?;
        let size: [usize; 2] = decoder.dimensions().unwrap_or_default().into();
        check_size(size[0], size[1])?;
        let exif = decoder.exif().and_then(|chunk| Exif::from_exif_chunk(chunk));
        let orientation = Orientation::from_exif(exif.map_or(1, Exif::to_exif));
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
        decoder.set_options(options.jpeg_set_out_colorspace(space).jpeg_set_scale(scale));
        let mut data = allocate(size[0].div_ceil(shrink) * size[1].div_ceil(shrink) * format.pixel_bytes())?;
        // In this mode, data that ends early is an error and not a grey remainder.
        decoder.set_incremental_mode(true);
        let mut outcome = decoder.decode_into(&mut data);
        if outcome.as_ref().is_err_and(|cause| cause.is_recoverable_eof()) && lacks_only_its_end(&decoder) {
            decoder.set_incremental_mode(false);
            outcome = decoder.decode_into(&mut data);
        }
        outcome.map_err(corrupt)?;
        Ok(Self { data, format, size, shrink, orientation })
    }

    fn other(bytes: &[u8], format: ImageFormat) -> Result<Self> {
        let corrupt = |cause| corrupt(format, cause);
        let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
        let mut limits = image::Limits::no_limits();
        limits.max_alloc = Some(8 * MAX_PIXELS);
        reader.limits(limits);
        let mut decoder = reader.into_decoder().map_err(corrupt)?;
        let size = <[u32; 2]>::from(decoder.dimensions()).map(|side| side as usize);
        check_size(size[0], size[1])?;
        let orientation = Orientation::from_exif(decoder.orientation().map_or(1, Exif::to_exif));
        // Our own buffer, as the decoder's would end the process where memory is short.
        let (colour, mut data) =
            (decoder.color_type(), allocate(decoder.total_bytes().try_into().unwrap_or(usize::MAX))?);
        decoder.read_image(&mut data).map_err(corrupt)?;
        let deep = |bytes| u32::from(u16::from_ne_bytes(bytes));
        match colour.bytes_per_pixel() / colour.channel_count() {
            1 => {}
            // Cameras keep 10 or 12 bits in 16-bit files, so the bits to keep are the highest ones in use.
            2 if colour == ColorType::L16 => {
                let top = data.as_chunks().0.iter().map(|&bytes| deep(bytes)).max().unwrap_or(0);
                narrow(&mut data, |bytes| (deep(bytes) >> 24u32.saturating_sub(top.leading_zeros())) as u8);
            }
            2 => narrow(&mut data, |bytes| ((deep(bytes) + 128) / 257) as u8),
            _ => narrow(&mut data, |bytes| (255.0 * f32::from_ne_bytes(bytes)).round() as u8),
        }
        if colour.channel_count() == 2 {
            let mut wide = allocate(2 * data.len())?;
            wide.as_chunks_mut()
                .0
                .iter_mut()
                .zip(data.as_chunks().0)
                .for_each(|(to, &[grey, alpha])| *to = [grey, grey, grey, alpha]);
            data = wide;
        }
        let format = match colour.channel_count() {
            1 => PixelFormat::Gray8,
            3 => PixelFormat::Rgb,
            _ => PixelFormat::Rgba,
        };
        Ok(Self { data, format, size, shrink: 1, orientation })
    }

    pub fn stored(&self) -> Result<Stored<'_>> {
        let [width, height] = self.size.map(|side| side.div_ceil(self.shrink));
        let pixels = Pixels::new(self.format, width, height, 0, &self.data)?;
        Ok(Stored {
            pixels,
            opacity: true,
            size: self.size,
            shrink: self.shrink,
            orientation: self.orientation,
        })
    }
}

/// Some cameras leave the end marker out. Such a frame stops in its last rows of blocks.
fn lacks_only_its_end(decoder: &JpegDecoder<ZCursor<&[u8]>>) -> bool {
    let rows = decoder.decoded_scanlines().zip(decoder.output_dimensions());
    rows.is_some_and(|(decoded, (_, height))| decoded > 0 && decoded + 32 >= height)
}

/// Makes one byte of each sample, in place.
fn narrow<const BYTES: usize>(data: &mut Vec<u8>, byte: impl Fn([u8; BYTES]) -> u8) {
    let count = data.len() / BYTES;
    (0..count).for_each(|index| data[index] = byte(data.as_chunks().0[index]));
    data.truncate(count);
}

fn corrupt(format: ImageFormat, cause: impl Display) -> Error {
    let name = format!("{format:?}").to_uppercase();
    error!(
        Format,
        "the {name} data is corrupt, truncated or of an unsupported kind: {}",
        cause.to_string().trim()
    )
}
