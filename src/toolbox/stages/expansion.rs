//! Query expansion (Chum et al., 2007; Radenović, Tolias and Chum, 2018) and database-side augmentation
//! (Arandjelović and Zisserman, 2012). A sum of descriptors scores as the sum of their scores does, so both
//! work on scores, and so on ASMK too.

use ndarray::{Array1, aview1};

use super::{Chain, Link, promoted};
use crate::error::Result;

impl Chain<'_, '_> {
    /// Adds the best results to the query, each weighted by its score to a power.
    pub(super) fn expand(&mut self, mut scores: Vec<f32>, link: Link, power: f32) -> Result<Vec<f32>> {
        let results = self.strongest(&scores, link, self.options.neighbours)?;
        let graph = self.graph;
        let rows = self.workers.try_map(&results, |result| graph.scores_of(graph.features(result.to)?))?;
        let mut total = 1.0;
        for (result, mut row) in results.iter().zip(rows) {
            // Other scores are tiny but for an image against itself, so they count as shares of the best.
            let weight =
                if self.are_cosines { result.strength } else { result.strength / results[0].strength }
                    .powf(power);
            if !self.are_cosines {
                row.values[result.to] = 0.0;
                row.values[result.to] = row.values.iter().copied().fold(0.0, f32::max);
            }
            scores.iter_mut().zip(row.values).for_each(|(sum, score)| *sum += weight * score);
            total += weight;
        }
        Ok(scores.into_iter().map(|sum| sum / total).collect())
    }

    /// Puts in each entry's place its sum with its neighbours, whose weights fall with their rank.
    pub(super) fn augment(&self, scores: Vec<f32>) -> Result<Vec<f32>> {
        let entries = self.best(&scores);
        let places = (self.options.neighbours + 1) as f32;
        let new = self.workers.try_map(&entries, |&entry| {
            let edges = self.graph.edges(entry, Link::Score)?;
            let members = [entry].into_iter().chain(edges.iter().map(|edge| edge.to));
            let (mut sum, mut total, mut vector) = (0.0, 0.0, Array1::zeros(self.graph.vector(entry).len()));
            for (rank, member) in members.enumerate() {
                let weight = 1.0 - rank as f32 / places;
                (sum, total) = (sum + weight * scores[member], total + weight);
                if let Some(own) = self
                    .are_cosines
                    .then(|| self.graph.vector(member))
                    .filter(|own| own.len() == vector.len())
                {
                    vector.scaled_add(weight, &aview1(&own));
                }
            }
            Ok(sum / if self.are_cosines { vector.dot(&vector).sqrt().max(f32::MIN_POSITIVE) } else { total })
        })?;
        Ok(promoted(scores, &entries, &new))
    }
}
