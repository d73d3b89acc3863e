//! An image's local features, with what the shortlist needs, and their file formats.

mod arrays;
mod brief;
pub(crate) mod container;
mod delf;
mod derived;
mod file;
mod floats;
mod kind;
mod packed;
mod tokens;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use arrays::{Arrays, Descriptors};
pub(crate) use brief::Listed;
pub(crate) use delf::read_datum;
pub(crate) use derived::mirror_code;
pub(crate) use floats::{Floats, check_finite};
pub(crate) use kind::{Kind, Space};
pub(crate) use tokens::Tokens;

use crate::error::{Result, ensure};
use crate::image::{Extent, Picture};
use crate::simd::Codes;

/// The most features in one image.
pub const MAX_FEATURES: usize = 65_535;
/// The most dimensions (floats or bits) in a local descriptor.
pub const MAX_DIMENSIONS: usize = 8192;
/// The most dimensions in a global descriptor.
pub const MAX_GLOBAL_DIMENSIONS: usize = 1 << 20;

/// The dimensions of a built-in descriptor.
pub(crate) const SIFT_DIMENSIONS: usize = 32;
/// Mirroring an image keeps this many leading dimensions of a built-in descriptor and negates the rest.
pub(crate) const SIFT_EVEN_DIMENSIONS: usize = 17;

/// A place in the caller's upright image, in pixels, with the top-left pixel's centre at (0, 0).
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Keypoint {
    /// To the right.
    pub x: f32,
    /// Downwards.
    pub y: f32,
    /// The size of the feature: for built-in features, the σ of its blob. 0 where unknown.
    pub scale: f32,
    /// Radians from the x axis towards the y axis. 0 where unknown.
    pub angle: f32,
}

impl Keypoint {
    /// Its x and y.
    pub fn point(&self) -> [f32; 2] {
        [self.x, self.y]
    }
}

/// What ASMK keeps of an image: its visual words, in rising order, each with the signs of its
/// residual and the orientation bin of its angle.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Signature {
    pub words: Vec<u16>,
    pub signs: Vec<u32>,
    pub orientation_bins: Vec<u8>,
}

/// Where descriptors come from, and what they carry beside their codes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Family {
    /// The first `bright` features are bright blobs and the rest are dark ones.
    Sift {
        codebook: u64,
        bright: usize,
        /// Follows from the rest, so a file may lack it.
        signature: OnceLock<Signature>,
    },
    Float(Floats),
    Binary(Vec<u8>),
}

/// One image's keypoints and their descriptors, with its global descriptor if it has one.
#[derive(Clone, Debug, PartialEq)]
pub struct Features {
    pub(crate) extent: Extent,
    pub(crate) keypoints: Vec<Keypoint>,
    pub(crate) has_scales: bool,
    pub(crate) has_angles: bool,
    /// One for each keypoint, such as DELF's attention, or none.
    pub(crate) strengths: Vec<f32>,
    pub(crate) family: Family,
    pub(crate) codes: Codes,
    pub(crate) global: Vec<f32>,
    /// Present if this library made the global descriptor, or float ones, from a network's output.
    pub(crate) network: Option<Space>,
    /// Present if an encoder has made the global descriptor, or a code in its place.
    pub(crate) encoded: Option<Encoded>,
    /// Only built-in features have one, and not those of a file before version 4.
    pub(crate) picture: Option<Picture>,
    /// Whether they are built-in and were described as they stand, whatever their gradients.
    pub(crate) is_upright: bool,
    /// Only built-in features have them.
    pub(crate) tokens: Option<Tokens>,
    pub(crate) signer: Signer,
}

/// Gives features their signature once they are saved. A query needs none, and a gallery's scorer signs its entries itself.
#[derive(Clone, Default)]
pub(crate) struct Signer(pub Option<Arc<SignFn>>);
type SignFn = dyn Fn(&Features) + Send + Sync;

impl std::fmt::Debug for Signer {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("Signer")
    }
}

impl PartialEq for Signer {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Encoded {
    pub codebook: u64,
    /// A quantiser's code of the global descriptor, or the signs of words; otherwise empty.
    pub code: Vec<u8>,
}

impl Features {
    /// Built-in features without a picture, of which the first `bright` are bright blobs.
    pub(crate) fn builtin(
        extent: Extent,
        keypoints: Vec<Keypoint>,
        codes: Codes,
        codebook: u64,
        bright: usize,
    ) -> Self {
        Self {
            extent,
            keypoints,
            has_scales: true,
            has_angles: true,
            strengths: Vec::new(),
            family: Family::Sift { codebook, bright, signature: OnceLock::new() },
            codes,
            global: Vec::new(),
            network: None,
            encoded: None,
            picture: None,
            is_upright: false,
            tokens: None,
            signer: Signer::default(),
        }
    }

    /// The number of keypoints.
    pub fn len(&self) -> usize {
        self.keypoints.len()
    }

    /// Whether the image was blank or tiny, so that it matches nothing.
    pub fn is_empty(&self) -> bool {
        self.keypoints.is_empty()
    }

    /// In the order that a [`PairReport`](crate::PairReport) indexes.
    pub fn keypoints(&self) -> &[Keypoint] {
        &self.keypoints
    }

    /// The part of the caller's image that the features cover.
    pub fn extent(&self) -> Extent {
        self.extent
    }

    /// The ranges of features that can match each other: a bright blob never matches a dark one.
    pub(crate) fn classes(&self) -> [Range<usize>; 2] {
        let split = if let Family::Sift { bright, .. } = self.family { bright } else { self.len() };
        [0..split, split..self.len()]
    }

    pub(crate) fn code(&self) -> &[u8] {
        self.encoded.as_ref().map_or(&[], |encoded| &encoded.code)
    }

    /// What a gallery's shortlist reads of them.
    pub fn shortlist_bytes(&self) -> usize {
        6 * self.signed().map_or(0, |signature| signature.words.len())
            + if self.code().is_empty() { size_of_val(&*self.global) } else { self.code().len() }
    }

    /// A hash of what matching and scoring look at.
    pub(crate) fn fingerprint(&self) -> u64 {
        let floats = if let Family::Float(floats) = &self.family { &floats.values[..] } else { &[] };
        let parts = [
            bytemuck::bytes_of(&self.extent),
            &[self.has_scales.into(), self.has_angles.into(), self.network.is_some().into()],
            bytemuck::cast_slice(&self.keypoints),
            bytemuck::cast_slice(self.codes.padded()),
            bytemuck::cast_slice(floats),
            bytemuck::cast_slice(&self.global),
            self.code(),
            bytemuck::cast_slice(self.tokens.as_ref().map_or(&[], |tokens| tokens.codes.padded())),
        ];
        parts.into_iter().chain(self.picture_planes()).fold(0, twox_hash::XxHash3_64::oneshot_with_seed)
    }

    /// Whether they carry a small picture of their image. Without one, a pair is judged by geometry alone.
    pub fn has_picture(&self) -> bool {
        self.picture.is_some()
    }

    /// How many of a network's patch tokens they carry.
    pub fn token_count(&self) -> usize {
        self.tokens.as_ref().map_or(0, |tokens| tokens.codes.len())
    }

    fn picture_planes(&self) -> impl Iterator<Item = &[u8]> {
        self.picture.iter().flat_map(Picture::planes).map(|plane| &plane.pixels[..])
    }

    pub(crate) fn is_builtin(&self) -> bool {
        matches!(self.family, Family::Sift { .. })
    }

    /// Whether this library made them, or their global descriptor, from a network's output.
    pub(crate) fn is_from_network(&self) -> bool {
        self.network.is_some()
    }

    pub(crate) fn has_frames(&self) -> bool {
        self.has_scales && self.has_angles
    }

    /// The memory that the features take.
    pub(crate) fn bytes(&self) -> usize {
        let family = match &self.family {
            Family::Sift { .. } => 7 * self.signature().map_or(self.len(), |signature| signature.words.len()),
            Family::Float(floats) => size_of_val(&*floats.values),
            Family::Binary(bytes) => bytes.len(),
        };
        size_of::<Self>()
            + size_of_val(&*self.keypoints)
            + family
            + self.codes.bytes()
            + size_of_val(&*self.global)
            + size_of_val(&*self.strengths)
            + self.code().len()
            + self.tokens.as_ref().map_or(0, Tokens::bytes)
            + self.picture_planes().map(<[u8]>::len).sum::<usize>()
    }

    /// The signature, which is worked out now if their signer has yet to do that.
    fn signed(&self) -> Option<&Signature> {
        self.signer.0.iter().for_each(|sign| sign(self));
        self.signature()
    }

    /// If it has been worked out.
    pub(crate) fn signature(&self) -> Option<&Signature> {
        if let Family::Sift { signature, .. } = &self.family { signature.get() } else { None }
    }
}

fn check_count(count: usize) -> Result<()> {
    ensure!(
        count <= MAX_FEATURES,
        Limit,
        "{count} features is past the limit of {MAX_FEATURES} for one image"
    );
    Ok(())
}
