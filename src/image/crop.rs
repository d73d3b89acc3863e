//! The part of a caller's image that is wanted, as it lies in memory.

use super::orient::Orientation;
use super::pixels::Layout;
use super::{Extent, Image, Pixels, Region, Source};
use crate::error::{Result, ensure};

/// A narrower image holds no whole feature, so it is not worth enlarging.
pub(super) const MIN_SIDE_PX: f32 = 16.0;

pub(super) struct Crop<'a> {
    pub pixels: Pixels<'a>,
    /// Whether a fourth channel is opacity.
    pub opacity: bool,
    /// What makes the pixels upright.
    pub orientation: Orientation,
    /// What they cover of the caller's upright image.
    pub extent: Extent,
}

impl Crop<'_> {
    /// Lends an image's pixels to `job`. `scale` says by what factor a region of a width and height is
    /// going to be resized, so that a file is decoded no larger than that needs.
    pub fn with<T>(
        image: &Image,
        in_colour: bool,
        scale: impl Fn(f64, f64) -> f64,
        job: impl FnOnce(Crop) -> Result<T>,
    ) -> Result<T> {
        with_pixels(image, in_colour, &scale, |pixels| job(crop(pixels, image)?))
    }

    /// The width and height as stored.
    pub fn size(&self) -> [usize; 2] {
        [self.pixels.width, self.pixels.height]
    }
}

/// Lends all of an image's pixels to `job`, decoded as for [`Crop::with`].
#[cfg_attr(not(feature = "codecs"), expect(unused_variables))]
pub(super) fn with_pixels<T>(
    image: &Image,
    in_colour: bool,
    scale: &dyn Fn(f64, f64) -> f64,
    job: impl FnOnce(Pixels) -> Result<T>,
) -> Result<T> {
    #[cfg(feature = "codecs")]
    let decoded;
    job(match image.source {
        Source::Pixels(pixels) => pixels,
        #[cfg(feature = "codecs")]
        Source::Encoded(bytes) => {
            decoded = super::decode::decode(bytes, in_colour, &|size, orientation| {
                let region = region_of(image, orientation.turned(image.quarter_turns).axes(size))?;
                Ok(scale(region.width.into(), region.height.into()).recip())
            })?;
            let super::decode::Decoded { ref data, format, size, shrink, orientation } = decoded;
            Pixels::new(format, size[0].div_ceil(shrink), size[1].div_ceil(shrink), 0, data)?
                .laid_out(Layout { size, shrink, orientation })
        }
        #[cfg(not(feature = "codecs"))]
        Source::Encoded(_) => {
            return Err(crate::error::error!(
                Format,
                "not a features file, and this build decodes no images"
            ));
        }
    })
}

fn crop<'a>(pixels: Pixels<'a>, image: &Image) -> Result<Crop<'a>> {
    let Layout { size, shrink, orientation } = pixels.layout();
    let orientation = orientation.turned(image.quarter_turns);
    let upright = orientation.axes(size);
    let region = region_of(image, upright)?;
    let across = Span::new(region.x, region.width, upright[0], orientation.flip[0], shrink);
    let down = Span::new(region.y, region.height, upright[1], orientation.flip[1], shrink);
    let extent = Extent { x: across.start, y: down.start, width: across.length, height: down.length };
    let [first, size] =
        [[across.first, down.first], [across.count, down.count]].map(|pair| orientation.axes(pair));
    Ok(Crop { pixels: pixels.crop(first, size), opacity: pixels.has_opacity(), orientation, extent })
}

/// An image's region, or all of it.
pub(super) fn outer_region(image: &Image) -> Result<Region> {
    with_pixels(image, false, &|_, _| f64::MIN_POSITIVE, |pixels| {
        let Layout { size, orientation, .. } = pixels.layout();
        region_of(image, orientation.turned(image.quarter_turns).axes(size))
    })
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
