//! How a query is scored and verified: all of an engine that ranking needs.

use std::sync::Arc;

use super::shortlist::Measure;
use super::{Candidates, DelfOptions, RerankOptions, Scores, Verifier, VerifyOptions};
use crate::describe::asmk::{Aggregator, Word};
use crate::describe::{Codebook, Summariser};
use crate::error::Result;
use crate::features::Features;
use crate::simd::{Cpu, dispatch};
use crate::workers::Workers;

#[derive(Clone, Copy)]
pub(crate) struct Rules<'a> {
    pub cpu: Cpu,
    pub codebook: &'a Codebook,
    pub summariser: Option<&'a Summariser>,
    /// Where built-in features have global descriptors too, this times their cosine is added to the square root of ASMK.
    pub global_weight: f32,
    /// The cosine from which a trained head agrees that a pair is one object.
    pub line: Option<f32>,
    pub verify: &'a VerifyOptions,
    pub delf: &'a DelfOptions,
    pub rerank: &'a RerankOptions,
}

/// A query's features, with their words if those make its shortlist.
pub(crate) struct Query {
    pub features: Arc<Features>,
    words: Option<Vec<Word>>,
}

impl<'a> Rules<'a> {
    pub fn summariser(self) -> Option<&'a Summariser> {
        self.summariser.filter(|_| crate::TOOLBOX)
    }

    /// Whether built-in features are shortlisted by the built-in words.
    pub fn uses_words(self) -> bool {
        !self.summariser().is_some_and(Summariser::aggregates)
    }

    /// A global descriptor or, for lack of it, what a code stands for, with length 1; empty for neither.
    pub fn vector(self, global: &[f32], code: &[u8]) -> Vec<f32> {
        let decoded =
            self.summariser().filter(|_| global.is_empty()).and_then(|summariser| summariser.decode(code));
        let mut vector = decoded.unwrap_or_else(|| global.to_vec());
        crate::describe::normalise((&mut vector).into());
        vector
    }

    pub fn query(self, workers: Workers, features: Arc<Features>) -> Result<Query> {
        features.kind().check_codebook(self.codebook.hash)?;
        let aggregator = self.uses_words().then_some(Aggregator {
            cpu: self.cpu,
            workers,
            vocabulary: &self.codebook.vocabulary,
        });
        Ok(Query { words: aggregator.and_then(|aggregator| aggregator.query(&features)), features })
    }

    pub fn verifier(self, query: &'a Features) -> Verifier<'a> {
        Verifier::new(self, query)
    }

    pub fn scores(self, workers: Workers, query: &Query, candidates: &dyn Candidates) -> Result<Scores> {
        let (ours, count) = (query.features.kind(), candidates.count());
        let _claim = crate::memory::claim_if_large(32 * count, "the scores")?;
        let mut all_have_global = ours.has_global();
        candidates.check_kinds(&mut |theirs| {
            all_have_global &= theirs.has_global();
            ours.check_comparable(theirs)
        })?;
        let (probe, share) = (
            self.summariser().and_then(|summariser| summariser.probe(self.cpu, &query.features)),
            workers.share(count, 256),
        );
        let of_wholes = (all_have_global || probe.is_some()).then(|| {
            let parts = workers.map((0..count).step_by(share), |first| {
                let mut scores = Vec::with_capacity(share);
                dispatch!(self.cpu, _ => for index in first..count.min(first + share) {
                    scores.push(match &probe {
                        Some(probe) => probe.score(candidates.code(index)),
                        None => cosine(&query.features.global, candidates.global(index)),
                    });
                });
                scores
            });
            parts.concat()
        });
        let are_signs =
            self.summariser().is_some_and(|summariser| summariser.options.aggregation.is_selective());
        let fuse =
            |(words, cosine): (f32, f32)| (words.sqrt() + self.global_weight * cosine.max(0.0)).powi(2);
        let (values, measure) =
            match (query.words.as_ref().map(|words| candidates.asmk(self.cpu, workers, words)), of_wholes) {
                (Some(words), Some(cosines)) => {
                    (words.into_iter().zip(cosines).map(fuse).collect(), Measure::Asmk)
                }
                (Some(words), None) => (words, Measure::Asmk),
                (None, Some(scores)) => (scores, if are_signs { Measure::Asmk } else { Measure::Cosine }),
                (None, None) => (vec![0.0; count], Measure::None),
            };
        Ok(Scores { values, measure })
    }
}

/// 0 where either vector is 0.
#[inline(always)]
pub(super) fn cosine(a: &[f32], b: &[f32]) -> f32 {
    // Sums side by side let the compiler use vectors.
    const LANES: usize = 8;
    let mut sums = [[0.0; LANES]; 3];
    let mut add = |a: &[f32], b: &[f32]| {
        for (lane, (&a, &b)) in a.iter().zip(b).enumerate() {
            let (a, b) = (f64::from(a), f64::from(b));
            (sums[0][lane], sums[1][lane], sums[2][lane]) =
                (sums[0][lane] + a * b, sums[1][lane] + a * a, sums[2][lane] + b * b);
        }
    };
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    a.iter().zip(b).for_each(|(a, b)| add(a, b));
    add(a_rest, b_rest);
    let [product, a_squared, b_squared] = sums.map(|sums| sums.iter().sum::<f64>());
    (product / (a_squared * b_squared).sqrt().max(f64::MIN_POSITIVE)).clamp(-1.0, 1.0) as f32
}
