//! The losses, each a function of one batch. `docs/training.md` gives their formulas.

mod classes;
mod episodes;
mod pairs;
mod teachers;
#[cfg(test)]
mod tests;

use hz_rerank::toolbox::head::{Embedded, HeadKind, Pooled, Start, Tensor};

use crate::recipe::{Loss, Recipe};
use crate::store::Store;
use crate::tracked::Tracked;

/// One weight for each class, as rows.
pub const CLASS_WEIGHTS: &str = "training.classes";
pub const CENTRES: &str = "training.centres";
/// A logit that leaves its term out of a softmax.
const NEVER: f64 = -1e4;

/// What is known of a batch's images. They come in runs of `images_per_class` that are alike.
pub struct Truth {
    pub classes: Vec<usize>,
    /// For each class of the corpus, how many images it has.
    pub sizes: Vec<usize>,
    /// For each image, whether it has each label.
    pub tags: Vec<Vec<bool>>,
    /// For each pair, by rows.
    pub alike: Vec<Option<bool>>,
    pub objects: Vec<Option<[f32; 4]>>,
    /// The teacher's embeddings, what it pooled, and its attention, each with a row for each image.
    pub taught: Option<[Tracked; 3]>,
}

pub struct Batch<'a> {
    pub recipe: &'a Recipe,
    pub store: &'a Store,
    pub truth: &'a Truth,
    pub pooled: Pooled<Tracked>,
    pub embedded: Embedded<Tracked>,
}

impl Batch<'_> {
    pub fn loss(&self, loss: Loss) -> Tracked {
        match loss {
            Loss::Softmax => self.softmax(),
            Loss::Sphereface => self.sphereface(),
            Loss::Cosface => self.with_margin(self.own_cosines() - self.recipe.margin, self.recipe.scale),
            Loss::Arcface => self.arcface(),
            Loss::Adacos => self.adacos(),
            Loss::P2sgrad => (self.cosines() - self.one_hot()).square().sum(2).average() * 0.5,
            Loss::Adaptiveface => self.adaptiveface(),
            Loss::Centre => self.centre(),
            Loss::ContrastiveCentre => self.contrastive_centre(),
            Loss::Uniformface => self.uniformface(),
            Loss::Regularface => self.regularface(),
            Loss::Promotion => self.promotion(),
            Loss::Alignment => self.own_cosines().average() * -1.0 + 1.0,
            Loss::MultiLabel => self.multi_label(),
            Loss::Contrastive => self.contrastive(),
            Loss::Triplet => self.triplet(),
            Loss::NPair => self.n_pair(),
            Loss::ListwiseAp => self.listwise_ap(),
            Loss::Hdml => self.hdml(),
            Loss::Matching => self.matching(),
            Loss::Prototypical => self.prototypical(),
            Loss::Maml => self.maml(),
            Loss::DistilAbsolute => self.regressed("training.absolute", self.unit(), 0),
            Loss::DistilHint => self.regressed("training.hint", Tracked::join(&self.pooled.branches, 2), 1),
            Loss::DistilRelative => self.relative(),
            Loss::DistilAttention => self.attention_transfer(),
        }
    }

    /// The recipe's losses by their weights, and what the kind of head asks for.
    pub fn total(&self) -> Tracked {
        let terms = self.recipe.losses().into_iter().map(|(loss, weight)| self.loss(loss) * weight);
        terms.chain(self.of_head()).reduce(|a, b| a + b).expect("there is a loss")
    }

    fn of_head(&self) -> Option<Tracked> {
        if let Some([cells, kept]) = self.pooled.reconstruction.clone() {
            return Some((cells - kept).square().sum(2).average() * 10.0);
        }
        if let Some([corners, objectness]) = self.pooled.proposal.clone() {
            let objects = &self.truth.objects;
            let centres: Vec<_> = self.recipe.architecture().centres().collect();
            let table = |columns, value: &dyn Fn([f32; 4], usize) -> f32| {
                corners
                    .table(self.len(), columns, |image, at| {
                        objects[image].map_or(0.0, |object| value(object, at))
                    })
                    .reshape([self.len(), 1, columns])
            };
            let inside = table(centres.len(), &|[x1, y1, x2, y2], tile| {
                f32::from((x1..=x2).contains(&centres[tile][0]) && (y1..=y2).contains(&centres[tile][1]))
            });
            let sides = (corners.clone() - table(4, &|object, at| object[at])).abs().sum(2);
            let tiles = (objectness.softplus() - objectness * inside).mean(2);
            return Some(((sides + tiles) * table(1, &|_, _| 1.0)).average());
        }
        // ABE's learners are to see different things in one image.
        let parts: Vec<_> = self
            .embedded
            .parts
            .iter()
            .filter(|_| self.recipe.kind == HeadKind::Abe)
            .map(Tracked::unit)
            .collect();
        let pairs = parts
            .iter()
            .enumerate()
            .flat_map(|(at, a)| parts[..at].iter().map(move |b| (a.clone() - b.clone()).square().sum(2)));
        pairs.map(|squares| (squares * -1.0 + 1.0).relu().average() * 0.1).reduce(|a, b| a + b)
    }

    fn len(&self) -> usize {
        self.truth.classes.len()
    }

    pub fn unit(&self) -> Tracked {
        self.embedded.features.unit()
    }

    fn weight(&self, name: &str, rows: usize, start: Start) -> Tracked {
        self.store.weight(name, rows, self.embedded.features.dims()[2], start)
    }
}

/// Of each row's softmax, against rows of probabilities.
fn cross_entropy(logits: Tracked, wanted: Tracked) -> Tracked {
    (logits.log_sum_exp() - (logits * wanted).sum(2)).average()
}

/// The logits where the mask is 1.
fn only(logits: Tracked, mask: Tracked) -> Tracked {
    logits * mask.clone() + (mask * -1.0 + 1.0) * NEVER
}

/// From each row of one to each row of the other.
fn squared_distances(a: &Tracked, b: &Tracked) -> Tracked {
    (a.square().sum(2) + b.square().sum(2).t() - a.matmul(&b.t()) * 2.0).relu()
}

/// The root has no gradient at 0, so it is kept from there.
fn distances(a: &Tracked, b: &Tracked) -> Tracked {
    (squared_distances(a, b) + 1e-8).sqrt()
}
