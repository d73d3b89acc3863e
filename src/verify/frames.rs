//! The frame-aware rule: match mutually, find the transform, weigh its inliers. A keypoint's frame is its position,
//! scale and angle, so that one match suggests a whole transform.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::putative::{Putative, View};
use super::{PairReport, QueryVerifier, Verdict, evidence, overlay, similarity};
use crate::error::{Result, check_range};
use crate::features::Features;
use crate::geometry::{self, Pairs, Transform};
use crate::matching::{Match, Matcher};
use crate::simd::Cpu;

/// Four matches fit a homography whatever they are.
const MIN_INLIERS: usize = 5;
/// The mirror test first matches only every 4th, 8th or 16th feature: the fewest that would still show this
/// many inliers if the mirrored fit had twice as many as the direct one.
const MIRROR_SAMPLE_STEPS: [u16; 3] = [4, 8, 16];
const MIRROR_SAMPLE_INLIERS: usize = 5;

/// The section `[verify]` of the configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VerifyOptions {
    /// A match is kept if its distance is below this share of its nearest rival's.
    pub ratio: f64,
    /// The evidence at which a pair is verified, in distinct inliers of full worth.
    pub min_evidence: f64,
    /// The share of an image's height, at its top and at its bottom, that may hold an overlay.
    pub overlay_band: f64,
    /// Whether a pair that fits far better as mirror images is refused.
    pub refuse_mirrors: bool,
    /// Seeds RANSAC.
    pub seed: u32,
}

impl Default for VerifyOptions {
    fn default() -> Self {
        Self { ratio: 0.93, min_evidence: 8.0, overlay_band: 0.17, refuse_mirrors: true, seed: 0 }
    }
}

impl VerifyOptions {
    pub(crate) fn check(&self) -> Result<()> {
        check_range("verify.ratio", self.ratio, 0.1..=1.0)?;
        check_range("verify.min_evidence", self.min_evidence, 1.0..=10_000.0)?;
        check_range("verify.overlay_band", self.overlay_band, 0.0..=0.4)
    }
}

/// The best explanation of a pair, in normalised pixels.
struct Finding {
    /// The evidence, in distinct inliers of full worth.
    weight: f32,
    transform: Transform,
    inliers: Vec<Match>,
    may_be_overlay: bool,
}

impl Finding {
    /// With fewer inliers, a finding helps to order the unverified but is no transform to hand out.
    fn has_model(&self) -> bool {
        self.inliers.len() >= MIN_INLIERS
    }
}

/// One query, prepared for any number of gallery images.
pub(super) struct FrameRule<'a> {
    cpu: Cpu,
    options: &'a VerifyOptions,
    query: &'a Features,
    matcher: Matcher,
    mirrored: OnceLock<Matcher>,
    mirrored_samples: [OnceLock<Matcher>; 3],
}

impl QueryVerifier for FrameRule<'_> {
    /// A pair is verified if its best transform has [`MIN_INLIERS`] and `min_evidence`. An inlier adds at most 1 to the
    /// evidence, and less if it is ambiguous, crowded or likely to be part of an overlay.
    fn verdict(&self, gallery: &Features) -> Result<Verdict> {
        self.query.check_comparable(gallery)?;
        let putative = self.putative([View::new(self.query), View::new(gallery)], &self.matcher);
        Ok(self.verify(putative).map(|found| self.verdict_on(&found)).unwrap_or_default())
    }

    fn report(&self, gallery: &Features) -> Result<PairReport> {
        self.query.check_comparable(gallery)?;
        let views = [View::new(self.query), View::new(gallery)];
        let all = Putative::new(self.cpu, views, self.matcher.matches(gallery, 1.0));
        let distinct =
            all.filtered(|index| all.matches[index].squared_ratio < (self.options.ratio as f32).powi(2));
        let indices =
            |matches: &[Match]| matches.iter().map(|m| [m.query.into(), m.gallery.into()]).collect();
        let matches = indices(&distinct.matches);
        let found = self.verify(distinct);
        let evidence = found.as_ref().map_or(0.0, |found| self.verdict_on(found).evidence);
        let Some(Finding { transform, inliers, .. }) = found.filter(Finding::has_model) else {
            return Ok(PairReport { matches, evidence, ..PairReport::default() });
        };
        // Once the transform is known, ambiguous matches are safe to use, and more of them place it better.
        let central = all.filtered(|index| !overlay::in_band(&all, index, self.options.overlay_band as f32));
        let weighted = Pairs::new(self.cpu, all.by_precision());
        let transform = geometry::polish(&central.pairs, &weighted, transform, self.options.seed.into());
        let transform = transform.between(views[0].normalising(), views[1].normalising());
        Ok(PairReport::new(
            [self.query, gallery],
            [evidence, similarity(evidence, evidence)],
            transform,
            indices(&inliers),
            matches,
        ))
    }
}

impl<'a> FrameRule<'a> {
    pub fn new(cpu: Cpu, options: &'a VerifyOptions, query: &'a Features) -> Self {
        Self {
            cpu,
            options,
            query,
            matcher: Matcher::new(cpu, query),
            mirrored: OnceLock::new(),
            mirrored_samples: Default::default(),
        }
    }

    fn verdict_on(&self, found: &Finding) -> Verdict {
        match found.has_model() {
            true => Verdict { evidence: self.relative(found.weight), inliers: found.inliers.len() },
            // However low the threshold is set, no pair is verified without a transform.
            false => Verdict { evidence: self.relative(found.weight).min(0.99), inliers: 0 },
        }
    }

    /// As a multiple of the evidence that verifies.
    fn relative(&self, weight: f32) -> f32 {
        weight / self.options.min_evidence as f32
    }

    /// The best transform of the matches, unless the images are mirror images of each other.
    fn verify(&self, putative: Putative) -> Option<Finding> {
        self.best_finding(&putative).filter(|found| !self.fits_better_mirrored(found, putative))
    }

    fn putative<'v>(&self, views: [View<'v>; 2], matcher: &Matcher) -> Putative<'v> {
        Putative::new(self.cpu, views, matcher.matches(views[1].features, self.options.ratio as f32))
    }

    /// Letters and other symmetric parts let a mirror image match a little; its mirror matches far more.
    fn fits_better_mirrored(&self, found: &Finding, direct: Putative) -> bool {
        if !self.options.refuse_mirrors || self.relative(found.weight) < 1.0 {
            return false;
        }
        let views = [direct.views[0].mirrored(), direct.views[1]];
        let outweighs = |mirrored: Finding| mirrored.weight > 2.0 * found.weight;
        if !self.query.is_builtin() {
            // Other descriptors cannot be mirrored, but those of symmetric parts match as they are.
            return self.best_finding(&Putative::new(self.cpu, views, direct.matches)).is_some_and(outweighs);
        }
        let mirrored = |matcher: &OnceLock<Matcher>, step| {
            let matcher = matcher.get_or_init(|| Matcher::mirrored(self.cpu, self.query, step));
            self.best_finding(&self.putative(views, matcher))
        };
        // All features are matched only if a sample of them predicts as many inliers as the direct fit has.
        let inliers = found.inliers.len();
        let sample = MIRROR_SAMPLE_STEPS
            .iter()
            .rposition(|&step| 2 * inliers >= MIRROR_SAMPLE_INLIERS * usize::from(step))
            .unwrap_or(0);
        let step = MIRROR_SAMPLE_STEPS[sample];
        mirrored(&self.mirrored_samples[sample], step)
            .is_some_and(|sampled| sampled.inliers.len() * usize::from(step) >= inliers)
            && mirrored(&self.mirrored, 1).is_some_and(outweighs)
    }

    fn best_finding(&self, all: &Putative) -> Option<Finding> {
        let band = self.options.overlay_band as f32;
        let mut found = self.search(all);
        // A shared overlay can outvote the scene behind it, so the scene gets a search of its own.
        if found.iter().any(|found| found.may_be_overlay) {
            found.extend(self.search(&all.filtered(|index| !overlay::is_suspect(all, index, band))));
        }
        found.into_iter().filter(|found| found.weight > 0.0).max_by(|a, b| a.weight.total_cmp(&b.weight))
    }

    /// The transforms that the matches support. Frames from elsewhere may follow other conventions, so
    /// RANSAC on the points alone is tried too, unless the frames have verified the pair.
    fn search(&self, putative: &Putative) -> Vec<Finding> {
        let band = self.options.overlay_band as f32;
        let finding = |(transform, inliers): (Transform, Vec<usize>)| Finding {
            weight: evidence::weigh(putative, &inliers, band),
            may_be_overlay: inliers.len() >= MIN_INLIERS && overlay::mostly_suspect(putative, &inliers, band),
            transform,
            inliers: inliers.iter().map(|&index| putative.matches[index]).collect(),
        };
        let mut found = Vec::new();
        if putative.views.iter().all(|view| view.features.has_frames()) {
            found.extend(geometry::search_frames(&putative.pairs).into_iter().map(finding));
        }
        if !self.query.is_builtin() && found.iter().all(|found| self.relative(found.weight) < 1.0) {
            let model = geometry::search_points(&putative.pairs, self.options.seed.into());
            found.extend(model.map(finding));
        }
        found
    }
}
