//! Distillation from a teacher (Yu et al., 2019).

use hz_rerank::toolbox::head::{Start, Tensor};

use super::{Batch, distances};
use crate::tracked::Tracked;

impl Batch<'_> {
    fn taught(&self, part: usize) -> Tracked {
        self.truth.taught.as_ref().expect("the recipe has a teacher")[part].clone()
    }

    /// The distance to one of the teacher's outputs, through a learned map into its space.
    pub(super) fn regressed(&self, name: &str, own: Tracked, part: usize) -> Tracked {
        let theirs = self.taught(part);
        let mapped = own.dot(&self.store.weight(name, own.dims()[2], theirs.dims()[2], Start::Identity));
        ((mapped - theirs).square().sum(2) + 1e-8).sqrt().average()
    }

    pub(super) fn relative(&self) -> Tracked {
        let [own, theirs] = [self.unit(), self.taught(0)].map(|rows| distances(&rows, &rows));
        let count = self.len();
        let others = own.table(count, count, |a, b| f32::from(a != b));
        ((own - theirs).abs() * others).sum(2).average() / (count - 1) as f64
    }

    pub(super) fn attention_transfer(&self) -> Tracked {
        let theirs = self.taught(2);
        (self.pooled.attention.reshape(theirs.dims()).unit() - theirs.unit()).square().sum(2).average()
    }
}
