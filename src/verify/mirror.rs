//! Letters and other symmetric parts let a mirror image match a little; its mirror matches far more.

use std::sync::OnceLock;

use super::finding::Finding;
use super::putative::Putative;
use crate::matching::Matcher;

/// The test first matches only every 4th, 8th or 16th feature: the fewest that would still show this
/// many inliers if the mirrored fit had twice as many as the direct one.
const SAMPLE_STEPS: [u16; 3] = [4, 8, 16];
const SAMPLE_INLIERS: usize = 5;

/// The matchers of one query's mirror image, made when they are first needed.
#[derive(Default)]
pub(super) struct MirrorTest {
    whole: OnceLock<Matcher>,
    samples: [OnceLock<Matcher>; 3],
}

impl MirrorTest {
    /// Whether `search` finds twice the weight of `found` once the query is mirrored.
    pub fn fits_better(
        &self,
        found: &Finding,
        direct: &Putative,
        ratio: f32,
        search: &dyn Fn(&Putative) -> Option<Finding>,
    ) -> bool {
        let (cpu, views) = (direct.cpu, [direct.views[0].mirrored(), direct.views[1]]);
        let [query, gallery] = views.map(|view| view.features);
        let outweighs = |mirrored: Finding| mirrored.weight > 2.0 * found.weight;
        if !query.is_builtin() {
            // Other descriptors cannot be mirrored, but those of symmetric parts match as they are.
            return search(&Putative::new(cpu, views, direct.matches.clone())).is_some_and(outweighs);
        }
        let mirrored = |matcher: &OnceLock<Matcher>, step| {
            let matcher = matcher.get_or_init(|| Matcher::mirrored(cpu, query, step));
            search(&Putative::new(cpu, views, matcher.nearest(gallery).mutual(ratio)))
        };
        // All features are matched only if a sample of them predicts as many inliers as the direct fit has.
        let inliers = found.inliers.len();
        let sample = SAMPLE_STEPS
            .iter()
            .rposition(|&step| 2 * inliers >= SAMPLE_INLIERS * usize::from(step))
            .unwrap_or(0);
        let step = SAMPLE_STEPS[sample];
        mirrored(&self.samples[sample], step)
            .is_some_and(|sampled| sampled.inliers.len() * usize::from(step) >= inliers)
            && mirrored(&self.whole, 1).is_some_and(outweighs)
    }
}
