//! Images as callers give them, and the upright grey or colour images that are made of them.

mod camera;
#[cfg(any(feature = "codecs", feature = "network"))]
mod colour;
mod crop;
#[cfg(feature = "codecs")]
mod decode;
mod orient;
mod picture;
mod pixels;
mod resize;
mod working;

pub(crate) use camera::{Camera, Foreground};
pub use camera::{CameraOptions, Role};
#[cfg(any(feature = "codecs", feature = "network"))]
pub(crate) use colour::Colour;
#[cfg(feature = "codecs")]
pub(crate) use decode::Codec;
pub(crate) use picture::{MIN_PICTURE_SIDE, NEUTRAL_CHROMA, Picture, Plane, Tints};
pub use pixels::{MAX_PIXELS, PixelFormat, Pixels};
pub use working::Detail;
pub(crate) use working::{Budget, MAX_PICTURE_SHARE, MAX_WORKING_PIXELS, Working};

use crate::error::Result;

/// Where an image's pixels come from.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// The bytes of an image file.
    Encoded(&'a [u8]),
    /// Raw pixels, which are read in place.
    Pixels(Pixels<'a>),
}

/// A rectangle of whole pixels in the upright image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Region {
    /// Its first column.
    pub x: u32,
    /// Its first row.
    pub y: u32,
    /// In columns.
    pub width: u32,
    /// In rows.
    pub height: u32,
}

/// An image in memory, with how to look at it.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    /// Its bytes or pixels.
    pub source: Source<'a>,
    /// Clockwise quarter turns that make the image upright, after any EXIF orientation.
    pub quarter_turns: u8,
    /// The part of the upright image to use; all of it if `None`.
    pub region: Option<Region>,
}

impl Image<'_> {
    /// Decodes the image at the smallest size, to see that it can be.
    pub(crate) fn check(&self) -> Result<()> {
        crop::Crop::with(self, false, |_, _| f64::MIN_POSITIVE, |_| Ok(()))
    }

    /// Lends a job the same image as pixels, so that it can be looked at many times. `scale` gives the largest factor by
    /// which a region of a width and height is going to be resized, and a file is decoded no larger than that needs.
    pub(crate) fn decoded<T>(
        &self,
        scale: &dyn Fn(f64, f64) -> f64,
        job: impl FnOnce(&Image) -> Result<T>,
    ) -> Result<T> {
        crop::with_pixels(self, true, scale, |pixels| job(&Image { source: Source::Pixels(pixels), ..*self }))
    }

    /// The part of it that an extent covers, unless that is empty.
    pub(crate) fn part(&self, extent: Extent) -> Result<Option<Self>> {
        let outer = crop::outer_region(self)?;
        let [(x, width), (y, height)] =
            [(0, outer.x, outer.width), (1, outer.y, outer.height)].map(|(axis, first, side)| {
                let (start, length) = extent.along(axis);
                let [start, end] =
                    [start, start + length].map(|edge| (edge as u32).clamp(first, first + side));
                (start, end - start)
            });
        Ok((width > 0 && height > 0)
            .then_some(Self { region: Some(Region { x, y, width, height }), ..*self }))
    }

    /// The width and height of the upright image, or of its region.
    pub fn size(&self) -> Result<[u32; 2]> {
        crop::Crop::with(
            self,
            false,
            |_, _| 1.0,
            |crop| Ok([crop.extent.width as u32, crop.extent.height as u32]),
        )
    }
}

impl<'a> From<Source<'a>> for Image<'a> {
    fn from(source: Source<'a>) -> Self {
        Self { source, quarter_turns: 0, region: None }
    }
}

/// A rectangle in the caller's pixels, measured along their edges: a whole image starts at (0, 0).
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Extent {
    /// Its left edge.
    pub x: f32,
    /// Its top edge.
    pub y: f32,
    /// In pixels.
    pub width: f32,
    /// In pixels.
    pub height: f32,
}

impl Extent {
    /// A whole image of this width and height.
    pub fn of([width, height]: [usize; 2]) -> Self {
        Self { x: 0.0, y: 0.0, width: width as f32, height: height as f32 }
    }

    /// The start and length along x, for 0, or along y.
    pub(crate) fn along(&self, axis: usize) -> (f32, f32) {
        [(self.x, self.width), (self.y, self.height)][axis]
    }

    pub(crate) fn area(&self) -> f32 {
        self.width * self.height
    }

    /// The greater of its width and height.
    pub fn longer_side(&self) -> f32 {
        self.width.max(self.height)
    }
}
