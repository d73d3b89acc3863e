//! Few-shot losses. A batch is one episode: the first half of each class's images is its support, and the rest are queries.

use hz_rerank::toolbox::head::{Start, Tensor};

use super::{Batch, cross_entropy, only, squared_distances};
use crate::tracked::Tracked;

const INNER_STEPS: usize = 3;
const INNER_RATE: f64 = 0.1;

/// Unit embeddings, and for each a row with a 1 for its class in the episode.
struct Part {
    embeddings: Tracked,
    classes: Tracked,
}

impl Batch<'_> {
    fn episode(&self) -> [Part; 2] {
        let (run, unit) = (self.recipe.images_per_class, self.unit());
        <[Vec<_>; 2]>::from((0..self.len()).partition(|image| image % run < run / 2)).map(|images| Part {
            embeddings: unit.rows(&images),
            classes: unit
                .table(images.len(), self.len() / run, |at, class| f32::from(images[at] / run == class)),
        })
    }

    pub(super) fn matching(&self) -> Tracked {
        let [support, queries] = self.episode();
        let logits = queries.embeddings.matmul(&support.embeddings.t()) * self.recipe.scale;
        (logits.log_sum_exp() - only(logits, queries.classes.matmul(&support.classes.t())).log_sum_exp())
            .average()
    }

    pub(super) fn prototypical(&self) -> Tracked {
        let [support, queries] = self.episode();
        let prototypes = support.classes.t().matmul(&support.embeddings) / support.classes.sum(1).t();
        cross_entropy(
            squared_distances(&queries.embeddings, &prototypes) * (-0.5 * self.recipe.scale),
            queries.classes,
        )
    }

    /// The inner loop adapts the episode's classifier. To the first order, no gradient flows through its steps.
    pub(super) fn maml(&self) -> Tracked {
        let ([support, queries], scale) = (self.episode(), self.recipe.scale);
        let mut weights =
            self.weight("training.episode", self.len() / self.recipe.images_per_class, Start::Value(0.0));
        for _ in 0..INNER_STEPS {
            let errors =
                (support.embeddings.matmul(&weights.t()) * scale).softmax() - support.classes.clone();
            weights = weights
                - (errors.t().matmul(&support.embeddings)
                    * (INNER_RATE * scale / support.classes.dims()[1] as f64))
                    .detached();
        }
        cross_entropy(queries.embeddings.matmul(&weights.t()) * scale, queries.classes)
    }
}
