//! What a fixed camera always sees, and so says nothing about the object before it.

use serde::{Deserialize, Serialize};

use super::resize::resize;
use super::{Budget, Extent, Image, Working};
use crate::error::{Result, ensure};
use crate::simd::Cpu;
use crate::workers::Workers;

/// Small enough that noise and a shake of a few pixels do not show.
const SIZE: Budget = Budget { pixels: 320 * 240, max_enlargement: 1.0 };
/// A file is decoded in blocks, so that its size is known only to within this.
const BLOCK_PX: f32 = 8.0;
/// Samples to each side of a feature's centre.
const REACH: isize = 5;
/// Above this correlation, a place shows the background, however the light has changed.
const SAME: f32 = 0.7;
/// Below this variance, a place has no pattern to correlate.
const FLAT: f32 = 2.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CameraOptions {
    /// A frame of the empty scene.
    pub background: Option<std::path::PathBuf>,
    /// An image of the frames' size that is black where no feature may lie.
    pub mask: Option<std::path::PathBuf>,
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
                is_like(background.extent, mask.extent),
                Argument,
                "the background and the mask differ in size"
            );
        }
        let hash = |seed, part: &Option<Working>| {
            twox_hash::XxHash3_64::oneshot_with_seed(seed, part.as_ref().map_or(&[], |part| &part.pixels))
        };
        Ok(Self { hash: hash(hash(0, &background), &mask), background, mask })
    }

    /// `None` for an image of another size, which is not one of the camera's frames.
    pub fn view(&self, cpu: Cpu, image: &Image) -> Result<Option<Foreground<'_>>> {
        let Some(own) = self.background.as_ref().or(self.mask.as_ref()) else { return Ok(None) };
        let frame = whole(cpu, image)?;
        if frame.pixels.is_empty() || !is_like(frame.extent, own.extent) {
            return Ok(None);
        }
        let pixels =
            resize(Workers::INLINE, &frame.pixels, [frame.width, frame.height], [own.width, own.height])?;
        Ok(Some(Foreground { camera: self, pixels }))
    }
}

fn whole(cpu: Cpu, image: &Image) -> Result<Working> {
    Working::new(cpu, Workers::INLINE, &Image { region: None, ..*image }, SIZE)
}

fn is_like(a: Extent, b: Extent) -> bool {
    (a.width - b.width).abs() < BLOCK_PX && (a.height - b.height).abs() < BLOCK_PX
}

/// One frame beside its camera.
pub(crate) struct Foreground<'a> {
    camera: &'a Camera,
    /// At the size of the background.
    pixels: Vec<u8>,
}

impl Foreground<'_> {
    /// Whether a feature of this radius, at this point of the frame, is outside the mask and not the background's.
    pub fn holds(&self, point: [f32; 2], radius: f32) -> bool {
        let Camera { background, mask, .. } = self.camera;
        mask.as_ref().is_none_or(|mask| mask.pixels[index(mask, point)] != 0)
            && background.as_ref().is_none_or(|background| !self.shows(background, point, radius))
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
