//! From a caller's image to the working image: cropped, upright, grey, stretched in contrast and resized.

use super::crop::{Crop, MIN_SIDE_PX};
use super::resize::resize;
use super::{Extent, Image};
use crate::error::Result;
use crate::runtime::memory;
use crate::runtime::workers::Workers;
use crate::simd::{Cpu, dispatch};

/// More gain would raise the last bit of a flat frame into features.
const MAX_GAIN: u8 = 16;

/// A JPEG is decoded at half the size again if that is at most this much too small, as a 5 MP photo's quarter is.
const DECODING_SLACK: f64 = 1.15;

/// How large the working image is to be.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub pixels: usize,
    pub max_enlargement: f64,
}

impl Budget {
    fn scale(self, width: f64, height: f64) -> f64 {
        (self.pixels as f64 / (width * height)).sqrt().min(self.max_enlargement)
    }
}

pub(crate) struct Working {
    /// Packed rows; none if the image is too small to hold a feature.
    pub pixels: Vec<u8>,
    pub width: usize,
    pub height: usize,
    /// What the pixels cover of the caller's upright image.
    pub extent: Extent,
}

impl Working {
    pub fn new(cpu: Cpu, workers: Workers, image: &Image, budget: Budget) -> Result<Self> {
        let scale = |width, height| budget.scale(width, height) / DECODING_SLACK;
        Crop::with(image, false, scale, |crop| Self::of(cpu, workers, &crop, budget))
    }

    fn of(cpu: Cpu, workers: Workers, crop: &Crop, budget: Budget) -> Result<Self> {
        let &Crop { extent, orientation, .. } = crop;
        let scale = budget.scale(extent.width.into(), extent.height.into());
        let [width, height] =
            [extent.width, extent.height].map(|side| (f64::from(side) * scale).round() as usize);
        if extent.width.min(extent.height).min(width.min(height) as f32) < MIN_SIDE_PX {
            return Ok(Self { pixels: Vec::new(), width: 0, height: 0, extent });
        }

        let size = crop.size();
        let mut luma = memory::zeroed(size[0] * size[1], "the pixels")?;
        dispatch!(cpu, _ => {
            crop.pixels.write_luma(crop.opacity, &mut luma);
            stretch_contrast(&mut luma);
        });
        let pixels =
            resize(workers, &orientation.apply(luma, size)?, orientation.axes(size), [width, height])?;
        Ok(Self { pixels, width, height, extent })
    }
}

/// Spreads a dim frame over the whole range, before resizing rounds its few levels away.
#[inline(always)]
fn stretch_contrast(pixels: &mut [u8]) {
    let (mut low, mut high) = (u8::MAX, 0);
    for &pixel in &*pixels {
        (low, high) = (low.min(pixel), high.max(pixel));
    }
    let gain = (0xFF00 / u16::from(high - low).max(1)).min(256 * u16::from(MAX_GAIN));
    if gain > 256 {
        for pixel in pixels {
            *pixel = ((u16::from(*pixel - low) * gain + 128) >> 8) as u8;
        }
    }
}
