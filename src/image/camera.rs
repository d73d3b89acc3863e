//! What a fixed camera always sees, and so says nothing about the object before it.

use serde::{Deserialize, Serialize};

use super::resize::resize;
use super::{Budget, Extent, Image, Working};
use crate::error::{Result, ensure};
use crate::runtime::workers::Workers;
use crate::simd::Cpu;

/// Small enough that noise and a shake of a few pixels do not show.
const SIZE: Budget = Budget::plain(320 * 240);
/// A file is decoded in blocks, so that its size is known only to within this.
const BLOCK_PX: f32 = 8.0;
/// Aspect ratios that differ by less, as 1920 × 1080 and 1920 × 1088 do, are one shape.
const SHAPE_TOLERANCE: f32 = 0.015;
/// Samples to each side of a feature's centre.
const REACH: isize = 5;
/// Above this correlation, a place shows the background, however the light has changed.
const SAME: f32 = 0.7;
/// Below this variance, a place has no pattern to correlate.
const FLAT: f32 = 2.0;

/// The section `[camera]` of the configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CameraOptions {
    /// A frame of the empty scene.
    pub background: Option<std::path::PathBuf>,
    /// An image of the frames' shape that is black where no feature may lie.
    pub mask: Option<std::path::PathBuf>,
}

/// The side of a search that an image is on. It matters only to a fixed camera.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The image is one of the camera's frames, at any size.
    Query,
    /// The image may come from anywhere.
    Gallery,
}

pub(crate) struct Camera {
    background: Option<Working>,
    mask: Option<Working>,
    /// Of both images, to tell features that were made under another camera.
    pub hash: u64,
}

impl Camera {
    pub fn new(cpu: Cpu, background: Option<&Image>, mask: Option<&Image>) -> Result<Self> {
        let read = |name: &str, image: Option<&Image>| -> Result<_> {
            let Some(image) = image else { return Ok(None) };
            let working = whole(cpu, image).map_err(|error| error.about(name))?;
            ensure!(!working.pixels.is_empty(), Argument, "the {name} is too small");
            Ok(Some(working))
        };
        let (background, mut mask) = (read("background", background)?, read("mask", mask)?);
        if let Some(Working { pixels, .. }) = &mut mask {
            let top = pixels.iter().copied().max().unwrap_or_default();
            ensure!(
                top > 0,
                Argument,
                "the mask is of one colour; it must be black where features are unwanted, and brighter elsewhere"
            );
            pixels.iter_mut().for_each(|pixel| *pixel = u8::from(*pixel > top / 2));
        }
        if let Some((background, mask)) = background.as_ref().zip(mask.as_ref()) {
            ensure!(
                is_same_shape(background.extent, mask.extent),
                Argument,
                "the background and the mask differ in shape"
            );
        }
        let hash = |seed, part: &Option<Working>| {
            twox_hash::XxHash3_64::oneshot_with_seed(seed, part.as_ref().map_or(&[], |part| &part.pixels))
        };
        Ok(Self { hash: hash(hash(0, &background), &mask), background, mask })
    }

    /// `None` for an image that is not one of the camera's frames, which a query must be.
    pub fn view(&self, cpu: Cpu, image: &Image, role: Role) -> Result<Option<Foreground<'_>>> {
        let Some(own) = self.background.as_ref().or(self.mask.as_ref()) else { return Ok(None) };
        let frame = whole(cpu, image)?;
        let (ours, theirs) = (own.extent, frame.extent);
        if frame.pixels.is_empty() || role == Role::Gallery && !is_same_shape(ours, theirs) {
            return Ok(None);
        }
        ensure!(
            is_same_shape(ours, theirs),
            Argument,
            "it has {} × {} pixels, and the camera's background or mask has another shape, {} × {}; give one of this camera",
            theirs.width,
            theirs.height,
            ours.width,
            ours.height
        );
        let pixels =
            resize(Workers::INLINE, &frame.pixels, [frame.width, frame.height], [own.width, own.height])?;
        // Any photo may have the frames' shape. A background does it no harm, but a mask would hide a part of it.
        let mask = self.mask.as_ref().filter(|mask| role == Role::Query || is_same_size(mask.extent, theirs));
        Ok(Some(Foreground { background: self.background.as_ref(), mask, extent: theirs, pixels }))
    }
}

fn whole(cpu: Cpu, image: &Image) -> Result<Working> {
    Working::new(cpu, Workers::INLINE, &Image { region: None, ..*image }, SIZE)
}

fn is_same_size(a: Extent, b: Extent) -> bool {
    (a.width - b.width).abs() < BLOCK_PX && (a.height - b.height).abs() < BLOCK_PX
}

fn is_same_shape(a: Extent, b: Extent) -> bool {
    is_same_size(a, b) || (a.width * b.height / (a.height * b.width) - 1.0).abs() < SHAPE_TOLERANCE
}

/// One frame beside its camera.
pub(crate) struct Foreground<'a> {
    background: Option<&'a Working>,
    mask: Option<&'a Working>,
    extent: Extent,
    /// At the size of the background.
    pixels: Vec<u8>,
}

impl Foreground<'_> {
    /// Whether a feature of this radius, at this point of the frame, is outside the mask and not the background's.
    pub fn holds(&self, point: [f32; 2], radius: f32) -> bool {
        self.mask.is_none_or(|mask| mask.pixels[index(mask, self.place_in(mask, point, radius).0)] != 0)
            && self.background.is_none_or(|background| {
                let (point, radius) = self.place_in(background, point, radius);
                !self.shows(background, point, radius)
            })
    }

    /// A point and a radius of the frame, in the pixels of an image of the camera.
    fn place_in(&self, image: &Working, point: [f32; 2], radius: f32) -> ([f32; 2], f32) {
        if is_same_size(image.extent, self.extent) {
            return (point, radius);
        }
        let scale = |axis: usize| image.extent.along(axis).1 / self.extent.along(axis).1;
        ([0, 1].map(|axis| (point[axis] + 0.5) * scale(axis) - 0.5), radius * scale(0))
    }

    fn shows(&self, background: &Working, [x, y]: [f32; 2], radius: f32) -> bool {
        let step = (radius / REACH as f32).max(background.extent.width / background.width as f32);
        let mut sums = [0.0; 5];
        for (across, down) in
            (-REACH..=REACH).flat_map(|down| (-REACH..=REACH).map(move |across| (across, down)))
        {
            let at = index(background, [x + step * across as f32, y + step * down as f32]);
            let (a, b) = (f32::from(self.pixels[at]), f32::from(background.pixels[at]));
            sums.iter_mut().zip([a, b, a * a, b * b, a * b]).for_each(|(sum, term)| *sum += term);
        }
        let [a, b, aa, bb, ab] = sums.map(|sum| sum / (2 * REACH + 1).pow(2) as f32);
        let (ours, theirs) = (aa - a * a, bb - b * b);
        ours.max(theirs) < FLAT || ab - a * b > SAME * (ours.max(FLAT) * theirs.max(FLAT)).sqrt()
    }
}

/// Of the pixel that is nearest to a point of the caller's image.
fn index(image: &Working, point: [f32; 2]) -> usize {
    let [x, y] = [(0, image.width), (1, image.height)].map(|(axis, count)| {
        let (start, length) = image.extent.along(axis);
        (((point[axis] + 0.5 - start) * (count as f32 / length)) as usize).min(count - 1)
    });
    y * image.width + x
}
