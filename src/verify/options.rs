//! The options of the built-in verifier.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::compare::decision::Decision;
use crate::error::{Result, check_range};

/// The evidence that verifies a pair by default.
pub(super) const USUAL_EVIDENCE: f32 = 8.0;

/// What two images must share to be verified.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Same {
    /// An object or a place.
    #[default]
    Object,
    /// Any rigid part, such as a logo, a brand's artwork or a backdrop.
    Part,
}

/// The section `[verify]` of the configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VerifyOptions {
    /// What two images must share.
    pub same: Same,
    /// A match is kept if its distance is below this share of its nearest rival's.
    pub ratio: f64,
    /// The evidence at which a pair is verified. By geometry alone, it is counted in distinct inliers of full worth.
    pub min_evidence: f64,
    /// The share of an image's height, at its top and at its bottom, that may hold an overlay.
    pub overlay_band: f64,
    /// Whether a pair that fits far better as mirror images is refused.
    pub refuse_mirrors: bool,
    /// Seeds RANSAC.
    pub seed: u32,
    /// Takes the place of the built-in decision, for the command that learns it.
    #[doc(hidden)]
    #[serde(skip)]
    pub decision: Option<Arc<Decision>>,
}

impl Default for VerifyOptions {
    fn default() -> Self {
        Self {
            same: Same::default(),
            ratio: 0.93,
            min_evidence: USUAL_EVIDENCE.into(),
            overlay_band: 0.17,
            refuse_mirrors: true,
            seed: 0,
            decision: None,
        }
    }
}

impl VerifyOptions {
    pub(crate) fn check(&self) -> Result<()> {
        check_range("verify.ratio", self.ratio, 0.1..=1.0)?;
        check_range("verify.min_evidence", self.min_evidence, 1.0..=10_000.0)?;
        check_range("verify.overlay_band", self.overlay_band, 0.0..=0.4)
    }

    /// As a multiple of the evidence that verifies.
    pub(super) fn relative(&self, evidence: f32) -> f32 {
        evidence / self.min_evidence as f32
    }
}
