//! Losses on the pairs of a batch, which need no classes.

use hz_rerank::toolbox::head::Tensor;

use super::{Batch, distances, only};
use crate::tracked::Tracked;

const BINS: usize = 20;
/// The distance up to which the contrastive loss pushes unlike images apart; √2 is a right angle.
const REACH: f64 = 1.3;
/// How soon HDML's negatives turn hard as the loss falls.
const PULL: f64 = 0.1;
const HDML_LOSS: &str = "training.hdml";

impl Batch<'_> {
    /// 1 for the pairs of two images that are alike, and 1 for those that are not.
    fn masks(&self) -> [Tracked; 2] {
        let count = self.len();
        [true, false].map(|wanted| {
            self.embedded.metric.table(count, count, |a, b| {
                f32::from(a != b && self.truth.alike[a * count + b] == Some(wanted))
            })
        })
    }

    fn distances(&self) -> Tracked {
        let unit = self.embedded.metric.unit();
        distances(&unit, &unit)
    }

    fn similarities(&self) -> Tracked {
        let unit = self.embedded.metric.unit();
        unit.matmul(&unit.t())
    }

    /// Over the positives, and over the negatives that are too near.
    pub(super) fn contrastive(&self) -> Tracked {
        let ([alike, unlike], distances) = (self.masks(), self.distances());
        let short = (distances.clone() * -1.0 + REACH).relu() * unlike;
        let near = short.values().iter().filter(|&&short| short > 0.0).count().max(1);
        mean_where(distances.square(), alike) * 0.5 + short.square().sum(1).sum(2) * (0.5 / near as f64)
    }

    pub(super) fn triplet(&self) -> Tracked {
        let ([alike, unlike], distances) = (self.masks(), self.distances());
        (only(distances.clone(), alike).max(2) + only(distances * -1.0, unlike).max(2) + self.recipe.margin)
            .relu()
            .average()
    }

    /// For each positive pair, against all of its anchor's negatives.
    fn against_negatives(&self, positive: Tracked, negative: Tracked) -> Tracked {
        let ([alike, unlike], scale) = (self.masks(), self.recipe.scale);
        mean_where((only(negative * scale, unlike).log_sum_exp() - positive * scale).softplus(), alike)
    }

    pub(super) fn n_pair(&self) -> Tracked {
        self.against_negatives(self.similarities(), self.similarities())
    }

    /// Each negative is moved towards its anchor, by a share of what it lies beyond the anchor's positives.
    pub(super) fn hdml(&self) -> Tracked {
        let ([alike, _], distances) = (self.masks(), self.distances());
        let reference = (distances.clone() * alike.clone()).sum(2) / (alike.sum(2) + 1e-8);
        let kept = self.store.peek(HDML_LOSS).map_or(1.0, |loss| (-PULL / loss.number().max(1e-6)).exp());
        let harder = distances.clone() - (distances.clone() - reference).relu() * (1.0 - kept.max(0.3));
        let plain = self.against_negatives(distances.clone() * -1.0, distances.clone() * -1.0);
        self.store
            .set(HDML_LOSS, self.store.peek(HDML_LOSS).map_or(plain.clone(), |old| old * 0.9 + plain * 0.1));
        self.against_negatives(distances * -1.0, harder * -1.0)
    }

    pub(super) fn listwise_ap(&self) -> Tracked {
        let ([alike, unlike], count, similarities) = (self.masks(), self.len(), self.similarities());
        let width = 2.0 / (BINS - 1) as f64;
        // For each query, bin and image: how much of the image lies in that bin or a higher one.
        let centres = similarities.table(BINS, 1, |bin, _| (1.0 - bin as f64 * width) as f32);
        let above = (similarities.reshape([count, 1, count]) - centres) / width + 1.0;
        let reached = above.relu() - (above - 1.0).relu();
        let [right, all] = [alike.clone(), alike.clone() + unlike]
            .map(|mask| reached.matmul(&mask.reshape([count, count, 1])));
        let gained =
            right.clone() - Tracked::join(&[right.narrow(1, 0, 1) * 0.0, right.narrow(1, 0, BINS - 1)], 1);
        let sums = (right / (all + 1e-8) * gained).sum(1).reshape([1, count, 1]);
        (sums / (alike.sum(2) + 1e-8)).average() * -1.0 + 1.0
    }
}

fn mean_where(values: Tracked, mask: Tracked) -> Tracked {
    (values * mask.clone()).average() / mask.number().max(1e-8)
}
