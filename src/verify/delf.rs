//! The DELF rule (Noh et al., 2017): nearest neighbours, plain RANSAC, and the count of inliers.

use serde::{Deserialize, Serialize};

use super::{PairReport, QueryVerifier, Verdict, proportional_similarity};
use crate::error::{Result, check_range, ensure};
use crate::features::{Family, Features, Floats};
use crate::geometry::{self, Fit, Model, Pair, Pairs, RansacOptions};
use crate::matching::{Euclidean, Filter, Search, TreeSearch};
use crate::simd::Cpu;

/// The section `[delf]` of the configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DelfOptions {
    /// Whether the rule judges all float descriptors, and not only those made here from a network's maps.
    pub always: bool,
    /// How nearest neighbours are found.
    pub search: Search,
    /// Whether a match is kept by `ratio` and not by `max_distance`.
    pub ratio_test: bool,
    /// A match's descriptors are nearer than this.
    pub max_distance: f64,
    /// A match is nearer than this share of the second nearest's distance.
    pub ratio: f64,
    /// What RANSAC fits.
    pub model: Model,
    /// An inlier's residual in the query is below this.
    pub threshold_px: f64,
    /// For features made here, `threshold_px` counts in an image with this longer side; 0 leaves it as it is.
    pub threshold_side: u32,
    /// How many samples RANSAC tries.
    pub trials: u32,
    /// The inliers that verify a query of 1000 features that were made here from a network's maps.
    pub min_inliers: u32,
    /// The inliers that verify a query from a DELF file or a caller's arrays.
    pub min_inliers_imported: u32,
}

impl Default for DelfOptions {
    fn default() -> Self {
        Self {
            always: false,
            search: Search::Exhaustive,
            ratio_test: false,
            max_distance: 0.9,
            ratio: 0.9,
            model: Model::Affine,
            threshold_px: 10.0,
            threshold_side: 448,
            trials: 1000,
            min_inliers: 75,
            min_inliers_imported: 20,
        }
    }
}

impl DelfOptions {
    pub(crate) fn check(&self) -> Result<()> {
        check_range("delf.max_distance", self.max_distance, 1e-6..=1e9)?;
        check_range("delf.ratio", self.ratio, 0.1..=1.0)?;
        check_range("delf.threshold_px", self.threshold_px, 0.01..=1e5)?;
        check_range("delf.threshold_side", self.threshold_side, 0..=1 << 16)?;
        check_range("delf.trials", self.trials, 1..=1_000_000)?;
        check_range("delf.min_inliers", self.min_inliers, 5..=65_535)?;
        check_range("delf.min_inliers_imported", self.min_inliers_imported, 5..=65_535)
    }

    /// The inliers that verify a query whose features this library made from a network's maps, and their threshold in pixels.
    fn thresholds_for_network(&self, query: &Features) -> (f32, f32) {
        // Chance inliers grow with the features, by a power that was measured at 0.65; ½ errs on the safe side.
        let scaled = (self.min_inliers as f32 * (query.len() as f32 / 1000.0).sqrt()).round();
        // A network sees every image at one size, so the spacing of its keypoints grows with the photo.
        let pixel = if self.threshold_side > 0 {
            query.extent.longer_side() / self.threshold_side as f32
        } else {
            1.0
        };
        (scaled.max(self.min_inliers.min(12) as f32), self.threshold_px as f32 * pixel)
    }
}

/// One query, prepared for any number of gallery images.
pub(super) struct DelfRule<'a> {
    cpu: Cpu,
    options: &'a DelfOptions,
    seed: u32,
    query: &'a Features,
    floats: &'a Floats,
    matcher: Euclidean<'a>,
    /// The inliers that verify this query.
    min_inliers: f32,
    threshold_px: f32,
}

impl QueryVerifier for DelfRule<'_> {
    fn verdict(&self, gallery: &Features) -> Result<Verdict> {
        let report = self.report(gallery)?;
        Ok(Verdict {
            evidence: report.evidence,
            inliers: report.inliers.len(),
            outline: report.outline,
            resemblance: 0.0,
        })
    }

    fn report(&self, gallery: &Features) -> Result<PairReport> {
        let matches = self.matches(gallery)?;
        let Fit { transform, inliers, .. } = self.fit(gallery, &matches);
        let evidence = inliers.len() as f32 / self.min_inliers;
        // A sample's model counts the inliers, but all of them place the transform better.
        let pairs = inliers.iter().map(|&index| self.pair(gallery, matches[index]));
        let reversed: Vec<_> = pairs.map(|pair| Pair { from: pair.to, to: pair.from, ..pair }).collect();
        let transform = self.options.model.fit(&reversed).or_else(|| transform?.inverse());
        let inliers = inliers.iter().map(|&index| matches[index]).collect();
        Ok(PairReport::new(
            [self.query, gallery],
            [evidence, proportional_similarity(evidence)],
            transform,
            inliers,
            matches,
        ))
    }

    fn orders_by_evidence(&self) -> bool {
        true
    }
}

impl<'a> DelfRule<'a> {
    /// `floats` are the query's descriptors.
    pub fn new(
        cpu: Cpu,
        options: &'a DelfOptions,
        tree: Option<TreeSearch>,
        seed: u32,
        query: &'a Features,
        floats: &'a Floats,
    ) -> Self {
        let (min_inliers, threshold_px) = match query.is_from_network() {
            true => options.thresholds_for_network(query),
            false => (options.min_inliers_imported as f32, options.threshold_px as f32),
        };
        let matcher = Euclidean::new(cpu, floats, &query.codes, tree);
        Self { cpu, options, seed, query, floats, matcher, min_inliers, threshold_px }
    }

    fn matches(&self, gallery: &Features) -> Result<Vec<[usize; 2]>> {
        self.query.check_comparable(gallery)?;
        let Family::Float(floats) = &gallery.family else {
            unreachable!("comparable features are of one family")
        };
        let DelfOptions { ratio_test, max_distance, ratio, .. } = *self.options;
        let length = self.floats.lengths[0].max(floats.lengths[0]);
        ensure!(
            ratio_test || f64::from(length) <= (4.0 * max_distance).max(2.0),
            Incompatible,
            "descriptors are {length:.0} long or more, so none lie within delf.max_distance = {max_distance}; \
             scale them to length 1, raise that key, or set delf.ratio_test = true"
        );
        let filter =
            if ratio_test { Filter::Ratio(ratio as f32) } else { Filter::Distance(max_distance as f32) };
        self.matcher.matches(floats, &gallery.codes, filter)
    }

    /// From the gallery image to the query, as DELF fits it.
    fn pair(&self, gallery: &Features, [query, found]: [usize; 2]) -> Pair {
        Pair::of(gallery.keypoints[found].point(), self.query.keypoints[query].point())
    }

    fn fit(&self, gallery: &Features, matches: &[[usize; 2]]) -> Fit {
        if matches.len() <= 3 {
            return Fit::default();
        }
        let DelfOptions { model, trials, .. } = *self.options;
        let pairs = Pairs::new(self.cpu, matches.iter().map(|&found| self.pair(gallery, found)).collect());
        geometry::plain_ransac(
            &pairs,
            &RansacOptions {
                model,
                threshold_px: self.threshold_px,
                confidence: 1.0,
                max_trials: trials,
                seed: self.seed.into(),
            },
        )
    }
}
