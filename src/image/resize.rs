//! Resizing packed grey pixels, edge to edge.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer, pixels::U8};

use crate::error::{Result, error};
use crate::runtime::memory;
use crate::runtime::workers::Workers;
use crate::simd::transpose;

/// The pass along the rows is the slower one, so it runs on whichever image has fewer of them.
pub(super) fn resize(workers: Workers, pixels: &[u8], from: [usize; 2], to: [usize; 2]) -> Result<Vec<u8>> {
    if from[1] > to[1] {
        along_rows(workers, &along_columns(pixels, from[0], to[1])?, from[0], to[0])
    } else {
        along_columns(&along_rows(workers, pixels, from[0], to[0])?, to[0], to[1])
    }
}

/// The library is ten times as fast along columns, so each band is transposed for it.
fn along_rows(workers: Workers, pixels: &[u8], width: usize, new_width: usize) -> Result<Vec<u8>> {
    let height = pixels.len() / width;
    let mut resized = memory::zeroed(new_width * height, "the pixels")?;
    let rows = workers.share(height, 128);
    let bands = pixels.chunks(rows * width).zip(resized.chunks_mut(rows * new_width));
    workers.try_map(bands, |(source, target)| {
        let (mut columns, rows) = (memory::zeroed(source.len(), "the pixels")?, source.len() / width);
        transpose(source, width, &mut columns);
        along_columns(&columns, rows, new_width).map(|columns| transpose(&columns, rows, target))
    })?;
    Ok(resized)
}

fn along_columns(pixels: &[u8], width: usize, new_height: usize) -> Result<Vec<u8>> {
    let mut resized = memory::zeroed(width * new_height, "the pixels")?;
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::CatmullRom));
    let mut run = || -> Result<(), Box<dyn std::error::Error>> {
        let source = TypedImageRef::<U8>::from_buffer(width as u32, (pixels.len() / width) as u32, pixels)?;
        let mut target = TypedImage::from_buffer(width as u32, new_height as u32, &mut resized)?;
        Ok(Resizer::new().resize_typed(&source, &mut target, &options)?)
    };
    run().map_err(|cause| error!(Internal, "cannot resize: {cause}"))?;
    Ok(resized)
}
