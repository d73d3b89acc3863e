//! From a caller's image to the working image: cropped, upright, grey, stretched in contrast and resized.

use serde::{Deserialize, Serialize};

use super::crop::{Crop, MIN_SIDE_PX};
use super::picture::{MID_GREY, Picture, Tints};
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

/// The scale space, of which a picture's luma is made, is too blurred for a picture with a larger share of its pixels.
pub(crate) const MAX_PICTURE_SHARE: f64 = 0.1;
/// An image that is longer than this many times its width gets a budget for each such length.
const ORDINARY_ASPECT: f64 = 2.0;
/// The most budgets that one image gets, and the most pixels that they come to.
const MAX_MULTIPLE: f64 = 32.0;
pub(crate) const MAX_WORKING_PIXELS: usize = 1 << 25;

/// How closely an image is looked at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Detail {
    /// At one size, whatever its own, unless it is very long.
    #[default]
    Standard,
    /// At its own size if that is larger, with more features in proportion.
    Full,
}

/// How large the working image is to be.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub pixels: usize,
    pub max_enlargement: f64,
    /// With `None`, no image gets more than `pixels`.
    pub detail: Option<Detail>,
    /// Every image that may be enlarged so far gets at least this many times `pixels`.
    pub min_multiple: f64,
    /// The area of the picture that goes with so many pixels; 0 for none.
    pub picture_pixels: usize,
}

impl Budget {
    /// At most so many pixels, and no picture.
    pub const fn plain(pixels: usize) -> Self {
        Self { pixels, max_enlargement: 1.0, detail: None, min_multiple: 1.0, picture_pixels: 0 }
    }

    /// How many times the budget an image gets.
    fn multiple(self, width: f64, height: f64) -> f64 {
        let for_length = width.max(height) / width.min(height) / ORDINARY_ASPECT;
        let own = width * height / self.pixels as f64;
        let wanted = match self.detail {
            None => 1.0,
            Some(Detail::Standard) => for_length,
            Some(Detail::Full) => for_length.max(own),
        };
        let most = MAX_MULTIPLE.min(MAX_WORKING_PIXELS as f64 / self.pixels as f64);
        wanted.max(self.min_multiple).min(most).min(own * self.max_enlargement.powi(2)).max(1.0)
    }

    pub fn decoding_scale(self, width: f64, height: f64) -> f64 {
        self.scale(width, height) / DECODING_SLACK
    }

    fn scale(self, width: f64, height: f64) -> f64 {
        (self.multiple(width, height) * self.pixels as f64 / (width * height))
            .sqrt()
            .min(self.max_enlargement)
    }
}

#[derive(Default)]
pub(crate) struct Working {
    /// Packed rows; none if the image is too small to hold a feature.
    pub pixels: Vec<u8>,
    pub width: usize,
    pub height: usize,
    /// What the pixels cover of the caller's upright image.
    pub extent: Extent,
    /// How many times the budget it got.
    pub multiple: f64,
    /// The size of its picture, and what that has beside its luma.
    pub picture: Option<([usize; 2], Tints)>,
}

impl Working {
    pub fn new(cpu: Cpu, workers: Workers, image: &Image, budget: Budget) -> Result<Self> {
        let scale = |width, height| budget.decoding_scale(width, height);
        Crop::with(image, budget.picture_pixels > 0, scale, |crop| Self::of(cpu, workers, &crop, budget))
    }

    fn of(cpu: Cpu, workers: Workers, crop: &Crop, budget: Budget) -> Result<Self> {
        let &Crop { extent, orientation, .. } = crop;
        let scale = budget.scale(extent.width.into(), extent.height.into());
        let [width, height] =
            [extent.width, extent.height].map(|side| (f64::from(side) * scale).round() as usize);
        if extent.width.min(extent.height).min(width.min(height) as f32) < MIN_SIDE_PX {
            return Ok(Self { extent, multiple: 1.0, ..Self::default() });
        }

        let multiple = budget.multiple(extent.width.into(), extent.height.into());
        let (mut picture, mut background) = (None, MID_GREY);
        if budget.picture_pixels > 0 {
            let pixels =
                (multiple * budget.picture_pixels as f64).min((width * height) as f64 * MAX_PICTURE_SHARE);
            let size = Picture::size_for(pixels, [width, height]);
            let (tints, shade) = Tints::of(crop, size.map(|side| side / 2))?;
            (picture, background) = (Some((size, tints)), shade);
        }
        let size = crop.size();
        let mut luma = memory::zeroed(size[0] * size[1], "the pixels")?;
        dispatch!(cpu, _ => {
            crop.pixels.write_luma(crop.opacity.then_some(background), &mut luma);
            stretch_contrast(&mut luma);
        });
        let pixels =
            resize(workers, &orientation.apply(luma, size)?, orientation.axes(size), [width, height])?;
        Ok(Self { pixels, width, height, extent, multiple, picture })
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
