//! What must agree for two images' features to be compared.

use std::fmt::{self, Display};

use super::{Family, Features};
use crate::error::{Result, ensure};

pub(super) const SIFT: u8 = 0;
pub(super) const FLOAT: u8 = 1;
pub(super) const BINARY: u8 = 2;

/// This library made the global descriptor or the float ones.
const HAS_SPACE: u8 = 1;
const HAS_CODE: u8 = 2;
const IS_UPRIGHT: u8 = 4;

/// What decides the meaning of a network's descriptors, as hashes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Space {
    /// 0 for none.
    pub codebook: u64,
    /// 0 where the caller ran the network.
    pub weights: u64,
}

impl Space {
    /// The bits that mark a hash as that of an ONNX file and of the weights beside it.
    const MARK: u64 = 0xE7DA << 24;
    const MARK_BITS: u64 = 0xFFFF << 24;

    /// The hash of an ONNX file with weights beside it, from that of the file alone and that of everything. Its
    /// top bits are the file's, since stored data may name such a network by the file alone.
    #[cfg(feature = "network")]
    pub fn with_external_weights(file: u64, whole: u64) -> u64 {
        file >> 40 << 40 | Self::MARK | whole >> 40
    }

    /// Whether two hashes of weights can be of one network.
    pub fn is_same_network(a: u64, b: u64) -> bool {
        let is_marked = |hash: u64| hash & Self::MARK_BITS == Self::MARK;
        a == b || a >> 40 == b >> 40 && is_marked(a) != is_marked(b)
    }
}

/// Galleries store it as it lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Kind {
    /// Of built-in features; otherwise 0.
    codebook: u64,
    space: Space,
    pub global: u32,
    /// 0 where there are no features.
    dimensions: u16,
    family: u8,
    /// [`HAS_SPACE`], [`HAS_CODE`] and [`IS_UPRIGHT`].
    flags: u8,
}

impl Features {
    pub(crate) fn kind(&self) -> Kind {
        let (family, codebook) = match self.family {
            Family::Sift { codebook, .. } => (SIFT, codebook),
            Family::Float(_) => (FLOAT, 0),
            Family::Binary(_) => (BINARY, 0),
        };
        let mut space = self.network.unwrap_or_default();
        let has_space = self.network.is_some() || self.encoded.is_some();
        space.codebook ^= self.encoded.as_ref().map_or(0, |encoded| encoded.codebook);
        Kind {
            codebook,
            space,
            global: self.global.len() as u32,
            dimensions: if self.is_empty() { 0 } else { self.codes.dimensions() as u16 },
            family,
            flags: u8::from(has_space) * HAS_SPACE
                + u8::from(!self.code().is_empty()) * HAS_CODE
                + u8::from(self.is_upright) * IS_UPRIGHT,
        }
    }

    /// What kind they are, in words.
    pub fn description(&self) -> String {
        self.kind().to_string()
    }

    pub(crate) fn check_comparable(&self, other: &Self) -> Result<()> {
        self.kind().check_comparable(other.kind())?;
        if let Some((ours, theirs)) = self.tokens.as_ref().zip(other.tokens.as_ref()) {
            let [ours, theirs] = [ours, theirs].map(|tokens| tokens.codes.dimensions());
            ensure!(
                ours == theirs,
                Incompatible,
                "tokens of {ours} and {theirs} dimensions cannot be compared"
            );
        }
        Ok(())
    }
}

impl Kind {
    pub fn family(self) -> u8 {
        self.family
    }

    /// A blank image gets no global descriptor from a network, and must not cost the others theirs.
    pub fn has_global(self) -> bool {
        self.global > 0 || self.dimensions == 0 && self.flags & HAS_SPACE != 0
    }

    pub fn has_code(self) -> bool {
        self.flags & HAS_CODE != 0
    }

    /// Refuses built-in features whose words are not those of this codebook.
    pub fn check_codebook(self, ours: u64) -> Result<()> {
        let theirs = self.codebook;
        ensure!(
            self.family != SIFT || theirs == ours,
            Incompatible,
            "the features are of codebook {theirs:016x} and this handle has {ours:016x}; set `codebook` to theirs"
        );
        Ok(())
    }

    /// Refuses a pair whose descriptors do not live in one space.
    pub fn check_comparable(self, other: Self) -> Result<()> {
        let agree = |ours: u64, theirs: u64| ours == theirs || ours == 0 || theirs == 0;
        ensure!(
            (self.family, self.codebook) == (other.family, other.codebook)
                && agree(self.dimensions.into(), other.dimensions.into()),
            Incompatible,
            "{self} cannot be compared with {other}"
        );
        ensure!(
            (self.flags ^ other.flags) & IS_UPRIGHT == 0,
            Incompatible,
            "upright features cannot be compared with oriented ones; extract both under one extract.upright"
        );
        if self.flags & other.flags & HAS_SPACE != 0 {
            let (ours, theirs) = (self.space.weights, other.space.weights);
            let same_weights = ours == 0 || theirs == 0 || Space::is_same_network(ours, theirs);
            let different = if same_weights { "codebooks" } else { "networks" };
            ensure!(
                same_weights && self.space.codebook == other.space.codebook,
                Incompatible,
                "features of different {different} cannot be compared; extract both under one configuration"
            );
        }
        let (ours, theirs) = (self.global, other.global);
        ensure!(
            agree(ours.into(), theirs.into()),
            Incompatible,
            "global descriptors of {ours} and {theirs} dimensions cannot be compared"
        );
        Ok(())
    }
}

impl Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.family {
            SIFT => {
                let upright = if self.flags & IS_UPRIGHT == 0 { "" } else { "upright " };
                write!(out, "{upright}built-in features of codebook {:016x}", self.codebook)
            }
            FLOAT => write!(out, "float descriptors of {} dimensions", self.dimensions),
            _ => write!(out, "binary descriptors of {} bits", self.dimensions),
        }
    }
}
