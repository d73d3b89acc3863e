//! Losses with a weight or a centre for each class.

use std::f64::consts::{FRAC_PI_4, PI, SQRT_2};

use hz_rerank::toolbox::head::{Start, Tensor};

use super::{Batch, CENTRES, CLASS_WEIGHTS, cross_entropy, distances, only, squared_distances};
use crate::tracked::Tracked;

const ADACOS_SCALE: &str = "training.scale";
/// SphereFace's plain cosine counts this many times its margin's.
const ANNEALING: f64 = 5.0;
/// AdaptiveFace keeps a class outside the batch if its weight is this near to that of one inside.
const HARD_COSINE: f32 = 0.0;
/// A class is under-represented below this share of the mean size.
const RARE: f32 = 0.5;

impl Batch<'_> {
    fn class_weights(&self) -> Tracked {
        self.weight(CLASS_WEIGHTS, self.truth.sizes.len(), Start::Random)
    }

    pub fn cosines(&self) -> Tracked {
        self.unit().matmul(&self.class_weights().unit().t())
    }

    pub(super) fn one_hot(&self) -> Tracked {
        self.embedded.features.table(self.len(), self.truth.sizes.len(), |image, class| {
            f32::from(self.truth.classes[image] == class)
        })
    }

    pub(super) fn own_cosines(&self) -> Tracked {
        (self.cosines() * self.one_hot()).sum(2)
    }

    /// The cosines, with `own` in the place of each image's class.
    fn replaced(&self, own: Tracked) -> Tracked {
        let cosines = self.cosines();
        cosines.clone() + (own - cosines) * self.one_hot()
    }

    pub(super) fn with_margin(&self, own: Tracked, scale: f64) -> Tracked {
        cross_entropy(self.replaced(own) * scale, self.one_hot())
    }

    /// A constant for each image, from the cosine to its class.
    fn by_cosine(&self, value: impl Fn(f64) -> f64) -> Tracked {
        let cosines = self.own_cosines().values();
        self.embedded
            .features
            .table(self.len(), 1, |image, _| value(cosines[(0, image, 0)].clamp(-1.0, 1.0).into()) as f32)
    }

    pub(super) fn softmax(&self) -> Tracked {
        let logits = self.embedded.features.matmul(&self.class_weights().t());
        let smoothing = self.recipe.smoothing;
        cross_entropy(logits, self.one_hot() * (1.0 - smoothing) + smoothing / self.truth.sizes.len() as f64)
    }

    pub(super) fn sphereface(&self) -> Tracked {
        let cosine = self.own_cosines();
        let quarter = |cosine: f64| (4.0 * cosine.acos() / PI).floor().min(3.0);
        let fourfold = (cosine.square().square() - cosine.square()) * 8.0 + 1.0;
        let falling =
            fourfold * self.by_cosine(|cosine| (-1f64).powf(quarter(cosine))) - self.by_cosine(quarter) * 2.0;
        self.with_margin((cosine * ANNEALING + falling) / (1.0 + ANNEALING), self.recipe.scale)
    }

    pub(super) fn arcface(&self) -> Tracked {
        let (cosine, margin) = (self.own_cosines(), self.recipe.margin);
        let turned = cosine.clone() * margin.cos()
            - ((cosine.square() * -1.0 + 1.0).relu() + 1e-8).sqrt() * margin.sin();
        // Past π the cosine would rise again.
        let straight = cosine - margin * margin.sin();
        let is_past = self.by_cosine(|cosine| f64::from(cosine.acos() + margin > PI));
        self.with_margin(turned.clone() + (straight - turned) * is_past, self.recipe.scale)
    }

    /// The scale for this batch follows from the last one's.
    pub(super) fn adacos(&self) -> Tracked {
        let first = SQRT_2 * (self.truth.sizes.len().max(3) as f64 - 1.0).ln();
        let scale = self.store.peek(ADACOS_SCALE).map_or(first, |scale| scale.number());
        let cosines = self.cosines();
        let others = ((cosines.clone() * scale).exp() * (self.one_hot() * -1.0 + 1.0)).sum(2).number();
        let mut own: Vec<_> = self.own_cosines().values().into_iter().collect();
        own.sort_by(f32::total_cmp);
        let next = (others.ln() / f64::from(own[own.len() / 2]).clamp(FRAC_PI_4.cos(), 1.0)).clamp(1.0, 64.0);
        self.store.set(ADACOS_SCALE, cosines.table(1, 1, |_, _| next as f32));
        cross_entropy(cosines * scale, self.one_hot())
    }

    pub(super) fn adaptiveface(&self) -> Tracked {
        let count = self.truth.sizes.len();
        let weights = self.class_weights().unit().detached();
        let classes = &self.truth.classes;
        let margins =
            self.store.weight("training.margins", count, 1, Start::Value(self.recipe.margin as f32));
        let nearest = weights.rows(classes).matmul(&weights.t()).max(1).values();
        let hard = weights.table(1, count, |_, class| f32::from(nearest[(0, 0, class)] > HARD_COSINE));
        let logits = self.replaced(self.own_cosines() - margins.rows(classes)) * self.recipe.scale;
        // A margin grows until its class is wrong one time in ten.
        cross_entropy(only(logits, hard), self.one_hot()) - margins.average() * (0.1 * self.recipe.scale)
    }

    fn centres(&self) -> Tracked {
        self.weight(CENTRES, self.truth.sizes.len(), Start::Random)
    }

    /// From each image to each centre, and to its own.
    fn to_centres(&self) -> [Tracked; 2] {
        let all = squared_distances(&self.embedded.metric.unit(), &self.centres());
        [all.sum(2), (all * self.one_hot()).sum(2)]
    }

    pub(super) fn centre(&self) -> Tracked {
        self.to_centres()[1].average() * 0.5
    }

    pub(super) fn contrastive_centre(&self) -> Tracked {
        let [all, own] = self.to_centres();
        (own.clone() / (all - own + 1.0)).average() * 0.5
    }

    /// The batch's class means, as the paper's centres are those of the features.
    pub(super) fn uniformface(&self) -> Tracked {
        let (run, runs) = (self.recipe.images_per_class, self.len() / self.recipe.images_per_class);
        let centres = self.unit().reshape([runs, run, self.unit().dims()[2]]).mean(1).reshape([
            1,
            runs,
            self.unit().dims()[2],
        ]);
        let others = centres.table(runs, runs, |a, b| f32::from(a != b));
        (others / (distances(&centres, &centres) + 1.0)).sum(2).average() / (runs - 1) as f64
    }

    pub(super) fn regularface(&self) -> Tracked {
        let weights = self.class_weights().unit();
        let count = self.truth.sizes.len();
        only(weights.matmul(&weights.t()), weights.table(count, count, |a, b| f32::from(a != b)))
            .max(2)
            .average()
    }

    pub(super) fn promotion(&self) -> Tracked {
        let (sizes, squares) = (&self.truth.sizes, self.class_weights().square().sum(2));
        let is_rare =
            |class: usize| ((sizes[class] * sizes.len()) as f32) < RARE * sizes.iter().sum::<usize>() as f32;
        let (rare, common): (Vec<_>, Vec<_>) = (0..sizes.len()).partition(|&class| is_rare(class));
        let usual = squares.rows(&common).average().detached();
        if rare.is_empty() {
            squares.average() * 0.0
        } else {
            (squares.rows(&rare) - usual).square().average()
        }
    }

    pub(super) fn multi_label(&self) -> Tracked {
        let (tags, unit) = (&self.truth.tags, self.unit());
        let weights = self.weight("training.tags", tags[0].len(), Start::Random).unit();
        let logits = (unit.matmul(&weights.t()) - self.recipe.margin) * self.recipe.scale;
        (logits.softplus()
            - logits * unit.table(self.len(), tags[0].len(), |image, tag| f32::from(tags[image][tag])))
        .sum(2)
        .average()
    }
}
