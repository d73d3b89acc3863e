//! RootSIFT (Lowe, 2004; Arandjelović and Zisserman, 2012), on a 16-bit pyramid, 16 keypoints at a time.
//!
//! A dark blob is described as the bright blob of the negative image. Both kinds then share one
//! projection and vocabulary, while matching keeps them apart and so does half the work.

mod blob;
mod describe;
mod detect;
mod learn;
mod orient;
mod patch;
mod picture;
mod pyramid;
mod select;
mod shape;

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::Extractor;
use crate::error::{Result, check_range};
use crate::features::{Features, Keypoint, MAX_FEATURES, SIFT_DIMENSIONS};
use crate::image::{Budget, Detail, Foreground, Image, MAX_PICTURE_SHARE, MAX_WORKING_PIXELS, Working};
use crate::index::{Codebook, Projection};
use crate::runtime::workers::Workers;
use crate::simd::{Codes, Cpu, dispatch};
use blob::Blob;
use patch::{LANES, frames};
use pyramid::Pyramid;

/// Beyond this, enlarging a small image shows its pixels and no more features.
const MAX_ENLARGEMENT: f64 = 3.2;
/// A photo in which objects are located is worked on at this area or more, with a feature for every so many pixels.
const SCENE_PIXELS: f64 = 3e6;
const SCENE_PIXELS_PER_FEATURE: usize = 200;
/// The memory of the candidate blobs in an image of pure noise, and of describing one that is kept.
const BYTES_PER_PIXEL: usize = 3;
const BYTES_PER_FEATURE: usize = 512;

/// The section `[extract]` of the configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SiftOptions {
    /// The most features kept of one image.
    pub max_features: usize,
    /// The area to which an image is resized before detection.
    pub working_pixels: usize,
    /// Whether features are described as they stand, for cameras that are held level.
    pub upright: bool,
}

impl Default for SiftOptions {
    fn default() -> Self {
        Self { max_features: 1000, working_pixels: 400_000, upright: false }
    }
}

impl SiftOptions {
    /// So few that an image takes under 18 KB in a gallery file.
    pub(crate) const COMPACT: Self = Self { max_features: 240, working_pixels: 300_000, upright: false };

    pub(crate) fn check(&self) -> Result<()> {
        check_range("extract.max_features", self.max_features, 1..=MAX_FEATURES)?;
        check_range("extract.working_pixels", self.working_pixels, 4096..=MAX_WORKING_PIXELS)
    }
}

pub(crate) struct Sift {
    cpu: Cpu,
    options: SiftOptions,
    detail: Detail,
    codebook: Arc<Codebook>,
    /// Pyramids' memory between images: fresh pages would cost more than the blurring that fills them.
    /// It is only ever tried, so a lock held across a fork blocks nobody.
    spare: Mutex<Vec<Vec<i16>>>,
}

impl Extractor for Sift {
    fn extract(&self, workers: Workers, image: &Image, foreground: Option<&Foreground>) -> Result<Features> {
        self.features(workers, image, foreground, self.plan())
    }
}

/// How large the working image is, and the most features for each budget that it gets.
pub(crate) type Plan = (Budget, usize);

impl Sift {
    pub fn new(cpu: Cpu, options: SiftOptions, detail: Detail, codebook: Arc<Codebook>) -> Self {
        Self { cpu, options, detail, codebook, spare: Mutex::default() }
    }

    /// For a photo in which objects are located. Its picture is dense, since each object has only a part of it. In full detail its
    /// features are too, and a small photo is enlarged.
    pub fn scene_plan(&self, detail: Detail) -> Plan {
        let (usual, features) = self.plan();
        let budget = Budget {
            detail: Some(detail),
            picture_pixels: (usual.pixels as f64 * MAX_PICTURE_SHARE) as usize,
            ..usual
        };
        match detail {
            Detail::Standard => (budget, features.max(usual.pixels / (2 * SCENE_PIXELS_PER_FEATURE))),
            Detail::Full => (
                Budget { min_multiple: SCENE_PIXELS / usual.pixels as f64, ..budget },
                features.max(usual.pixels / SCENE_PIXELS_PER_FEATURE),
            ),
        }
    }

    /// For one place of such a photo, which is mostly its object.
    pub fn place_plan(&self) -> Plan {
        let (usual, features) = self.plan();
        (Budget { pixels: usual.pixels * 3 / 5, detail: Some(Detail::Standard), ..usual }, features)
    }

    /// The least factor by which a file of a width and height may be reduced as it is decoded.
    #[cfg(feature = "network")]
    pub fn decoding_scale(&self, width: f64, height: f64) -> f64 {
        self.plan().0.decoding_scale(width, height)
    }

    fn plan(&self) -> Plan {
        let budget = Budget {
            pixels: self.options.working_pixels,
            max_enlargement: MAX_ENLARGEMENT,
            detail: Some(self.detail),
            min_multiple: 1.0,
            picture_pixels: picture::pixels_for(self.options.max_features),
        };
        (budget, self.options.max_features)
    }

    pub fn features(
        &self,
        workers: Workers,
        image: &Image,
        foreground: Option<&Foreground>,
        plan: Plan,
    ) -> Result<Features> {
        self.with_blobs(workers, image, foreground, plan, |working, pyramid, blobs| {
            let codes = self.codes(workers, pyramid, blobs, &self.codebook.projection);
            let keypoints =
                blobs.iter().map(|blob| keypoint(blob, working).rounded(working.extent)).collect();
            let bright = blobs.partition_point(Blob::matches_bright);
            Features {
                is_upright: self.options.upright,
                picture: picture::of(working, pyramid).filter(|_| !blobs.is_empty()),
                ..Features::builtin(working.extent, keypoints, codes, self.codebook.hash, bright)
            }
        })
    }

    /// Finds an image's oriented blobs, bright ones first, and lends them with their pyramid.
    fn with_blobs<T>(
        &self,
        workers: Workers,
        image: &Image,
        foreground: Option<&Foreground>,
        (budget, features): Plan,
        job: impl FnOnce(&Working, &Pyramid, &[Blob]) -> T,
    ) -> Result<T> {
        let working = Working::new(self.cpu, workers, image, budget)?;
        let memory = self.spare.try_lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_default();
        let pyramid = Pyramid::new(self.cpu, workers, &working, memory)?;
        let count = ((features as f64 * working.multiple) as usize).min(MAX_FEATURES);
        let _claim = crate::runtime::memory::claim(
            BYTES_PER_PIXEL * working.pixels.len() + BYTES_PER_FEATURE * count,
            "the features",
        )?;
        let mut found = detect::blobs(self.cpu, workers, &pyramid);
        if let Some(foreground) = foreground {
            found.retain(|blob| {
                let keypoint = keypoint(blob, &working);
                foreground.holds(keypoint.point(), 3.0 * keypoint.scale)
            });
        }
        let strongest = select::strongest(found, &working, count);
        let oriented = orient::orient(self.cpu, workers, &pyramid, &strongest, count, self.options.upright);
        let (mut blobs, dark): (Vec<_>, Vec<_>) =
            select::with_twins(oriented, &working).take(count).partition(Blob::matches_bright);
        blobs.extend(dark);
        let result = job(&working, &pyramid, &blobs);
        if let Ok(mut spare) = self.spare.try_lock() {
            spare.push(pyramid.into_memory());
        }
        Ok(result)
    }

    fn codes(&self, workers: Workers, pyramid: &Pyramid, blobs: &[Blob], projection: &Projection) -> Codes {
        let batches = workers.map(blobs.chunks(LANES), |batch| {
            let mut codes = [[0; SIFT_DIMENSIONS]; LANES];
            dispatch!(self.cpu, isa => {
                let raw = describe::root_sift(isa, &frames(pyramid, batch, describe::LEVEL_OFFSET));
                let projected = projection.apply(isa, &raw);
                for (lane, code) in codes.iter_mut().enumerate() {
                    let unit: [f32; SIFT_DIMENSIONS] = std::array::from_fn(|dimension| projected[dimension][lane]);
                    Codes::quantise(&unit, Codes::UNIT, code);
                }
            });
            codes
        });
        let mut codes = Codes::with_capacity(SIFT_DIMENSIONS, blobs.len());
        batches.as_flattened()[..blobs.len()].iter().for_each(|code| codes.push(code));
        codes
    }
}

/// A blob in the caller's pixels. Resizing maps pixel edges to edges, hence the half pixels.
fn keypoint(blob: &Blob, working: &Working) -> Keypoint {
    let extent = working.extent;
    let (across, down) = (extent.width / working.width as f32, extent.height / working.height as f32);
    Keypoint {
        x: extent.x + (blob.x + 0.5) * across - 0.5,
        y: extent.y + (blob.y + 0.5) * down - 0.5,
        scale: blob.sigma * (across * down).sqrt(),
        angle: blob.shape.gradient_angle(blob.angle),
    }
}
