//! How well embeddings find, for each held-out image, its object among the others.

use hz_rerank::evaluate::average_precision;
use ndarray::{Array2, Axis};

use crate::batches::Split;
use crate::corpus::Corpus;

#[derive(Clone, Debug)]
pub struct Validation {
    pub map: f64,
    /// The mean lead of a query's positives over its nearest negative, which goes on telling once mAP is 1.
    lead: f64,
    positives: Vec<f32>,
    nearest_negatives: Vec<f32>,
}

impl Validation {
    /// `embeddings` has a unit row for each image of the corpus.
    pub fn new(corpus: &Corpus, split: &Split, embeddings: &Array2<f32>) -> Self {
        let others = split.training();
        let share = (split.held_out.len() as f64).recip();
        let cosines =
            embeddings.select(Axis(0), &split.held_out).dot(&embeddings.select(Axis(0), &others).t());
        let mut all = Self { map: 0.0, lead: 0.0, positives: Vec::new(), nearest_negatives: Vec::new() };
        for (&query, cosines) in split.held_out.iter().zip(cosines.rows()) {
            let mut known: Vec<_> = others
                .iter()
                .zip(cosines)
                .filter_map(|(&other, &cosine)| Some((cosine, corpus.are_alike(query, other)?)))
                .collect();
            known.sort_by(|a, b| b.0.total_cmp(&a.0));
            let own: Vec<_> = known.iter().filter(|pair| pair.1).map(|pair| pair.0).collect();
            let negative = known.iter().find(|pair| !pair.1).map_or(0.0, |pair| pair.0);
            all.map += share * average_precision(known.iter().map(|pair| pair.1), own.len());
            all.lead += share * f64::from(own.iter().sum::<f32>() / own.len() as f32 - negative);
            all.positives.extend(own);
            all.nearest_negatives.push(negative);
        }
        all
    }

    /// Higher is better; NaN for embeddings that are.
    pub fn score(&self) -> f64 {
        self.map + 0.05 * self.lead
    }

    /// The cosine that the share `recall` of the positive pairs reach. Where a few pairs are all that there is, they
    /// say little of the next, so it is no higher than halfway between theirs and the usual nearest negative's.
    pub fn threshold(&mut self, recall: f64) -> f32 {
        let quantile = |values: &mut [f32], share: f64| {
            *values.select_nth_unstable_by(((values.len() - 1) as f64 * share) as usize, f32::total_cmp).1
        };
        let threshold = quantile(&mut self.positives, 1.0 - recall);
        let negative = quantile(&mut self.nearest_negatives, 0.5);
        let doubt = 0.5 / (1.0 + self.positives.len() as f32 / 50.0);
        threshold - doubt * (threshold - negative).max(0.0)
    }
}
