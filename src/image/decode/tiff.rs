//! TIFF and BigTIFF, in the kinds that scanners, fax machines and scientific cameras write.

use std::io::Cursor;

use oxiarc_tiff::PhotometricInterpretation::{BlackIsZero, Rgb, WhiteIsZero};
use oxiarc_tiff::{Decoder, Limits, SampleType, Samples, colour};

use super::super::orient::Orientation;
use super::super::pixels::{MAX_PIXELS, PixelFormat, check_size};
use super::Decoded;
use super::depth::{self, Sample};
use crate::error::Result;
use crate::runtime::memory;

/// The first image of the file.
pub(super) fn decode(bytes: &[u8]) -> Result<Decoded> {
    let corrupt = |cause| super::corrupt("TIFF", cause);
    let most_bytes = usize::try_from(16 * MAX_PIXELS).unwrap_or(usize::MAX);
    let limits = Limits::default()
        .with_max_image_bytes(most_bytes)
        .with_decoding_buffer_size(most_bytes)
        .with_intermediate_buffer_size(most_bytes)
        .with_ifd_value_size(bytes.len());
    let mut decoder = Decoder::new(Cursor::new(bytes)).map_err(corrupt)?.with_limits(limits);
    let mut info = decoder.info().map_err(corrupt)?.clone();
    let size = [info.width, info.height].map(|side| side as usize);
    check_size(size[0], size[1])?;
    let layout = decoder.layout().map_err(corrupt)?;
    let channels = usize::from(info.samples_per_pixel);
    let mut data = memory::zeroed(layout.total_len, "the pixels")?;

    // The decoder holds a strip or a tile as it is stored, decompressed and unpacked.
    let (chunk_width, chunk_height) = decoder.chunk_dimensions().map_err(corrupt)?;
    let chunk_bytes =
        [chunk_width as usize, chunk_height as usize, channels, layout.sample_type.byte_width()];
    let chunk_bytes = chunk_bytes.into_iter().fold(1, usize::saturating_mul);
    let scratch = memory::claim(chunk_bytes.saturating_mul(4).saturating_add(bytes.len()), "decoding")?;
    decoder.read_image_bytes(&mut data).map_err(corrupt)?;
    drop((decoder, scratch));

    let mut sample_type = layout.sample_type;
    let colours = if info.photometric == Rgb { 3 } else { 1 };
    if matches!(info.photometric, BlackIsZero | WhiteIsZero | Rgb) && sample_type != SampleType::U8 {
        depth::narrow(&mut data, sample(sample_type), channels, channels.min(colours));
        sample_type = SampleType::U8;
        info.bits_per_sample.fill(8);
    }
    let is_bytes = sample_type == SampleType::U8 && info.bits_per_sample.iter().all(|&bits| bits == 8);
    let (data, format) = match (info.photometric, channels) {
        (BlackIsZero, 1) if is_bytes => (data, PixelFormat::Gray8),
        (Rgb, 3) if is_bytes => (data, PixelFormat::Rgb),
        _ => {
            let _claim = memory::claim(data.len() + 9 * size[0] * size[1], "the pixels")?;
            let samples = Samples::from_native_bytes(sample_type, &data).map_err(corrupt)?;
            drop(data);
            (colour::to_rgba8(&info, &samples).map_err(corrupt)?, PixelFormat::Rgba)
        }
    };
    let orientation = Orientation::from_exif(info.orientation.to_u16() as u8);
    Ok(Decoded { data, format, size, shrink: 1, orientation })
}

fn sample(sample_type: SampleType) -> Sample {
    match sample_type {
        SampleType::U16 => Sample::U16,
        SampleType::U32 => Sample::U32,
        SampleType::U64 => Sample::U64,
        SampleType::I8 => Sample::I8,
        SampleType::I16 => Sample::I16,
        SampleType::I32 => Sample::I32,
        SampleType::I64 => Sample::I64,
        SampleType::F16 => Sample::F16,
        SampleType::F32 => Sample::F32,
        SampleType::F64 => Sample::F64,
        _ => Sample::U8,
    }
}
