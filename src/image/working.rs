//! From a caller's image to the working image: cropped, upright, grey, stretched in contrast and resized.

use super::orient::Orientation;
use super::resize::resize;
use super::{Extent, Image, Pixels, Region, Source, allocate};
use crate::error::{Result, ensure};
use crate::simd::{Cpu, dispatch};
use crate::workers::Workers;

/// A narrower image holds no whole feature, so it is not worth enlarging.
const MIN_SIDE_PX: f32 = 16.0;
/// More gain would raise the last bit of a flat frame into features.
const MAX_GAIN: u8 = 16;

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

/// Pixels as they lie in memory, each standing for `shrink` × `shrink` of an image of `size`.
pub(super) struct Stored<'a> {
    pub pixels: Pixels<'a>,
    pub opacity: bool,
    pub size: [usize; 2],
    pub shrink: usize,
    pub orientation: Orientation,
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
        match image.source {
            Source::Pixels(pixels) => {
                let (size, orientation) = ([pixels.width, pixels.height], Orientation::default());
                let stored = Stored { pixels, opacity: pixels.has_opacity(), size, shrink: 1, orientation };
                Self::from_stored(cpu, workers, image, &stored, budget)
            }
            #[cfg(feature = "codecs")]
            Source::Encoded(bytes) => {
                let decoded = super::decode::Decoded::new(bytes, |size, orientation| {
                    let region = region_of(image, orientation.turned(image.quarter_turns).axes(size))?;
                    Ok(budget.scale(region.width.into(), region.height.into()).recip())
                })?;
                Self::from_stored(cpu, workers, image, &decoded.stored()?, budget)
            }
            #[cfg(not(feature = "codecs"))]
            Source::Encoded(_) => {
                Err(crate::error::error!(Format, "not a features file, and this build decodes no images"))
            }
        }
    }

    fn from_stored(
        cpu: Cpu,
        workers: Workers,
        image: &Image,
        stored: &Stored,
        budget: Budget,
    ) -> Result<Self> {
        let orientation = stored.orientation.turned(image.quarter_turns);
        let upright = orientation.axes(stored.size);
        let region = region_of(image, upright)?;
        let across = Span::new(region.x, region.width, upright[0], orientation.flip[0], stored.shrink);
        let down = Span::new(region.y, region.height, upright[1], orientation.flip[1], stored.shrink);
        let extent = Extent { x: across.start, y: down.start, width: across.length, height: down.length };
        let scale = budget.scale(extent.width.into(), extent.height.into());
        let [width, height] =
            [extent.width, extent.height].map(|side| (f64::from(side) * scale).round() as usize);
        if extent.width.min(extent.height).min(width.min(height) as f32) < MIN_SIDE_PX {
            return Ok(Self { pixels: Vec::new(), width: 0, height: 0, extent });
        }

        let size = orientation.axes([across.count, down.count]);
        let cropped = stored.pixels.crop(orientation.axes([across.first, down.first]), size);
        let mut luma = allocate(size[0] * size[1])?;
        dispatch!(cpu, _ => {
            cropped.write_luma(stored.opacity, &mut luma);
            stretch_contrast(&mut luma);
        });
        let pixels =
            resize(workers, &orientation.apply(luma, size)?, [across.count, down.count], [width, height])?;
        Ok(Self { pixels, width, height, extent })
    }
}

fn region_of(image: &Image, [width, height]: [usize; 2]) -> Result<Region> {
    let whole = Region { x: 0, y: 0, width: width as u32, height: height as u32 };
    let region @ Region { x, y, width: across, height: down } = image.region.unwrap_or(whole);
    ensure!(
        across > 0
            && down > 0
            && x.saturating_add(across) <= whole.width
            && y.saturating_add(down) <= whole.height,
        Argument,
        "the region of {across} × {down} at ({x}, {y}) is empty or not inside the upright image of {width} × {height}"
    );
    Ok(region)
}

/// The stored pixels that cover a region along one upright axis, and what they cover exactly.
struct Span {
    first: usize,
    count: usize,
    start: f32,
    length: f32,
}

impl Span {
    fn new(start: u32, length: u32, side: usize, flipped: bool, shrink: usize) -> Self {
        let (start, length) = (start as usize, length as usize);
        let low = if flipped { side - start - length } else { start };
        let (first, end) = (low / shrink, (low + length).div_ceil(shrink));
        let start = if flipped { side as f32 - (end * shrink) as f32 } else { (first * shrink) as f32 };
        Self { first, count: end - first, start, length: ((end - first) * shrink) as f32 }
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
