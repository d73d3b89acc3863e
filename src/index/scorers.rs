//! The scorers of the profiles: the cosine of global descriptors, and ASMK on top of it.

use std::sync::Arc;

use super::asmk::Aggregator;
use super::{Candidates, Codebook, Measure, Query, Scorer, Scores, cosine};
use crate::error::Result;
use crate::features::Features;
use crate::runtime::memory;
use crate::runtime::workers::Workers;
use crate::simd::{Cpu, dispatch};

/// Scores by global descriptors, if the query and every entry have one.
pub(crate) struct Cosine(pub Cpu);

impl Cosine {
    /// Refuses candidates that cannot be compared with the query, and says whether all have global descriptors.
    pub fn check(query: &Query, candidates: &dyn Candidates) -> Result<bool> {
        memory::check(32 * candidates.count(), "the scores")?;
        let ours = query.features.kind();
        let mut all_have_global = ours.has_global();
        candidates.check_kinds(&mut |theirs| {
            all_have_global &= theirs.has_global();
            ours.check_comparable(theirs)
        })?;
        Ok(all_have_global)
    }
}

impl Scorer for Cosine {
    fn scores(&self, workers: Workers, query: &Query, candidates: &dyn Candidates) -> Result<Scores> {
        if !Self::check(query, candidates)? {
            return Ok(Scores { values: vec![0.0; candidates.count()], measure: Measure::None });
        }
        let values = score_each(
            self.0,
            workers,
            candidates,
            #[inline(always)]
            |global, _| cosine(&query.features.global, global),
        );
        Ok(Scores { values, measure: Measure::Cosine })
    }
}

/// What `score` makes of each candidate's global descriptor and code.
pub(crate) fn score_each(
    cpu: Cpu,
    workers: Workers,
    candidates: &dyn Candidates,
    score: impl Fn(&[f32], &[u8]) -> f32 + Sync,
) -> Vec<f32> {
    let count = candidates.count();
    let share = workers.share(count, 256);
    let parts = workers.map((0..count).step_by(share), |first| {
        let mut scores = Vec::with_capacity(share);
        dispatch!(cpu, _ => for index in first..count.min(first + share) {
            let (global, code) = candidates.global(index);
            scores.push(score(global, code));
        });
        scores
    });
    parts.concat()
}

/// Scores built-in features by their visual words, and leaves any others to the scorer of global descriptors.
pub(crate) struct Asmk {
    cpu: Cpu,
    codebook: Arc<Codebook>,
    global: Arc<dyn Scorer>,
    /// Where there are both scores, this times the global one is added to the square root of ASMK.
    global_weight: f32,
}

impl Asmk {
    pub fn shared(
        cpu: Cpu,
        codebook: &Arc<Codebook>,
        global: Arc<dyn Scorer>,
        global_weight: f32,
    ) -> Arc<dyn Scorer> {
        Arc::new(Self { cpu, codebook: codebook.clone(), global, global_weight })
    }

    fn aggregator(&self, workers: Workers) -> Aggregator<'_> {
        Aggregator { cpu: self.cpu, workers, vocabulary: &self.codebook.vocabulary }
    }
}

impl Scorer for Asmk {
    fn prepare_entry(&self, workers: Workers, features: &Features) {
        if features.kind().check_codebook(self.codebook.hash).is_ok() {
            self.aggregator(workers).sign(features);
        }
    }

    fn prepare_query(&self, workers: Workers, features: Arc<Features>) -> Result<Query> {
        features.kind().check_codebook(self.codebook.hash)?;
        Ok(Query { words: self.aggregator(workers).query(&features), features })
    }

    fn scores(&self, workers: Workers, query: &Query, candidates: &dyn Candidates) -> Result<Scores> {
        let global = self.global.scores(workers, query, candidates)?;
        let Some(words) = &query.words else { return Ok(global) };
        let wider = self.aggregator(workers).wider_query(&query.features, candidates.count());
        let mut values = candidates.asmk(self.cpu, workers, wider.as_ref().unwrap_or(words))?;
        if global.measure != Measure::None {
            for (score, global) in values.iter_mut().zip(global.values) {
                *score = (score.sqrt() + self.global_weight * global.max(0.0)).powi(2);
            }
        }
        Ok(Scores { values, measure: Measure::Asmk })
    }
}
