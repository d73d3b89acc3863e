//! The re-ranking of SuperGlobal (Shao et al., 2023).

use ndarray::{Array2, Axis, aview1};

use super::{Chain, promoted};
use crate::error::{Result, ensure};
use crate::index::normalise;
use crate::runtime::order::highest;

/// What a neighbour counts for in a refined descriptor, times its cosine.
const BETA: f32 = 0.15;

impl Chain<'_, '_> {
    /// Refines each of the best entries by its neighbours among them and the query, and expands the query by the maximum of the best.
    pub(super) fn refine(&self, scores: Vec<f32>) -> Result<Vec<f32>> {
        let (entries, count) = (self.best(&scores), self.options.neighbours);
        let query =
            self.graph.unit_vector(&self.search.query.features.global, self.search.query.features.code());
        ensure!(
            !query.is_empty() || self.search.query.features.is_empty(),
            Config,
            "the stage superglobal needs global descriptors; set summary.aggregation, or a profile with a network"
        );
        // The query is the last row.
        let mut all = Array2::zeros((entries.len() + 1, query.len()));
        let vectors = entries.iter().map(|&entry| self.graph.vector(entry)).chain([query.clone()]);
        for (mut row, vector) in
            all.outer_iter_mut().zip(vectors).filter(|(row, vector)| row.len() == vector.len())
        {
            row.assign(&aview1(&vector));
        }
        let cosines = all.dot(&all.t());
        let mut refined = all.slice(ndarray::s![..-1, ..]).to_owned();
        for (own, mut row) in refined.outer_iter_mut().enumerate() {
            let cosines = cosines.row(own).to_vec();
            for other in highest(&cosines, count, |other| other != own) {
                row.scaled_add(BETA * cosines[other], &all.row(other));
            }
            normalise(row);
        }
        let direct = refined.dot(&all.row(entries.len()));
        let best = refined.select(Axis(0), &highest(&direct.to_vec(), count, |_| true));
        let mut expanded = best.fold_axis(Axis(0), -1.0, |top: &f32, &value| top.max(value));
        normalise(expanded.view_mut());
        let new: Vec<_> = direct
            .iter()
            .zip(all.dot(&expanded))
            .map(|(direct, expanded)| (direct + expanded) / 2.0)
            .collect();
        Ok(promoted(scores, &entries, &new))
    }
}
