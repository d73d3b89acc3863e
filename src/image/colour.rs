//! From a caller's image to what a network or a person sees: cropped, upright planes of red, green and blue.

use super::crop::{Crop, MIN_SIDE_PX};
use super::picture::MID_GREY;
use super::resize::resize;
use super::{Extent, Image};
use crate::error::Result;
use crate::runtime::memory;
use crate::runtime::workers::Workers;
use crate::simd::{Cpu, dispatch};

pub(crate) struct Colour {
    /// Red, green and blue, in packed rows; none if the image is too small to hold a feature.
    pub planes: Vec<Vec<u8>>,
    pub size: [usize; 2],
    /// What the pixels cover of the caller's upright image.
    pub extent: Extent,
}

impl Colour {
    /// `scale` gives the largest factor by which a region of a width and height is going to be resized.
    pub fn new(cpu: Cpu, workers: Workers, image: &Image, scale: impl Fn(f64, f64) -> f64) -> Result<Self> {
        Crop::with(image, true, &scale, |crop| {
            let (extent, stored) = (crop.extent, crop.size());
            if extent.width.min(extent.height) < MIN_SIDE_PX {
                return Ok(Self { planes: Vec::new(), size: [0; 2], extent });
            }
            let planes = workers.try_map(0..3, |channel| {
                let mut plane = memory::zeroed(stored[0] * stored[1], "the pixels")?;
                dispatch!(cpu, _ => crop.pixels.write_channel(channel, crop.opacity.then_some(MID_GREY), &mut plane));
                crop.orientation.apply(plane, stored)
            })?;
            Ok(Self { planes, size: crop.orientation.axes(stored), extent })
        })
    }

    /// The pixels from `low` up to `high`.
    #[cfg(feature = "network")]
    pub fn cropped(&self, low: [usize; 2], high: [usize; 2]) -> Result<Self> {
        let _claim = memory::claim(3 * self.size[0] * self.size[1], "the pixels")?;
        let crop = |plane: &Vec<u8>| {
            let rows = plane.chunks_exact(self.size[0]).take(high[1]).skip(low[1]);
            rows.map(|row| &row[low[0]..high[0]]).collect::<Vec<_>>().concat()
        };
        let size = [0, 1].map(|axis| high[axis] - low[axis]);
        let [(x, width), (y, height)] = [0, 1].map(|axis| {
            let ((start, length), pixels) = (self.extent.along(axis), self.size[axis] as f32);
            (start + low[axis] as f32 * length / pixels, size[axis] as f32 * length / pixels)
        });
        Ok(Self {
            planes: self.planes.iter().map(crop).collect(),
            size,
            extent: Extent { x, y, width, height },
        })
    }

    pub fn resized(&self, workers: Workers, size: [usize; 2]) -> Result<Self> {
        let planes =
            workers.try_map(&self.planes, |plane| resize(Workers::INLINE, plane, self.size, size))?;
        Ok(Self { planes, size, extent: self.extent })
    }
}
