//! The cheap score of every gallery entry, and the choice of those worth verifying.

use std::sync::Arc;

use super::first_sorted;
use crate::describe::Codebook;
use crate::describe::asmk::{self, Frequencies, Probe};
use crate::error::{Result, ensure};
use crate::features::{Family, Features, Signature};
use crate::simd::Cpu;
use crate::workers::Workers;

/// Unrelated images seldom reach this share of the evidence that verifies.
const CHANCE_EVIDENCE: f32 = 0.4;

#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Asmk,
    Cosine,
    /// A caller's own, of any range.
    Given,
    /// The features carry nothing to score by.
    None,
}

pub(crate) struct Scores {
    pub(super) values: Vec<f32>,
    measure: Measure,
}

impl Scores {
    pub fn given(values: Vec<f32>) -> Self {
        // Adding 0 turns −0 into +0, which sort as equals.
        Self { values: values.into_iter().map(|value| value + 0.0).collect(), measure: Measure::Given }
    }

    /// The entries to verify: the best `length` that are `eligible`, or all where there is no score.
    /// `None` where `length` is 0 and the scores are the result.
    pub fn shortlist(&self, length: usize, eligible: impl Fn(usize) -> bool) -> Result<Option<Vec<usize>>> {
        let scored = self.measure != Measure::None;
        if length == 0 {
            ensure!(
                scored,
                Incompatible,
                "shortlist = 0 ranks by global descriptors, and not every entry has one"
            );
            return Ok(None);
        }
        let candidates = (0..self.values.len()).filter(|&index| eligible(index)).collect();
        let order = |a: &usize, b: &usize| self.values[*b].total_cmp(&self.values[*a]).then(a.cmp(b));
        Ok(Some(first_sorted(candidates, if scored { length } else { usize::MAX }, order)))
    }

    /// What orders the unverified: weak `evidence` and the score together. It is never negative, and never
    /// falls as either rises.
    pub(super) fn support(&self, evidence: f32, score: f32) -> f32 {
        // Scores from elsewhere may differ by little and still be right, so chance must not reorder them.
        let beyond_chance = (evidence - CHANCE_EVIDENCE).max(0.0);
        match self.measure {
            Measure::Asmk => evidence + 6.0 * score.sqrt(),
            Measure::Cosine | Measure::Given => {
                beyond_chance + 1.0 + score.clamp(-1.0, 1.0) + score.max(1.0).ln()
            }
            Measure::None => evidence,
        }
    }
}

/// A query's features, with their words if they are built-in ones.
pub(crate) struct Query {
    pub features: Arc<Features>,
    signature: Option<Signature>,
}

impl Query {
    pub fn new(cpu: Cpu, workers: Workers, codebook: &Codebook, features: Arc<Features>) -> Result<Self> {
        let Family::Sift { codebook: theirs, bright, .. } = features.family else {
            return Ok(Self { features, signature: None });
        };
        let (ours, vocabulary) = (codebook.hash, &codebook.vocabulary);
        ensure!(
            theirs == ours,
            Incompatible,
            "the features are of codebook {theirs:016x} and this handle has {ours:016x}; set `codebook` to theirs"
        );
        let signature = asmk::signature(cpu, workers, vocabulary, &features.codes, bright, asmk::QUERY_WORDS);
        Ok(Self { features, signature: Some(signature) })
    }
}

/// A gallery, ready to be scored.
pub(crate) struct Index {
    cpu: Cpu,
    pub gallery: Vec<Arc<Features>>,
    frequencies: Frequencies,
}

impl Index {
    pub fn new(cpu: Cpu, codebook: &Codebook, gallery: Vec<Arc<Features>>) -> Self {
        let signatures = gallery.iter().filter_map(|entry| signature_of(entry));
        Self { cpu, frequencies: Frequencies::new(&codebook.vocabulary, signatures), gallery }
    }

    /// Where built-in features have global descriptors too, `global_weight` times their cosine is added to
    /// the square root of ASMK.
    pub fn scores(
        &self,
        workers: Workers,
        Query { features: query, signature }: &Query,
        global_weight: f32,
    ) -> Result<Scores> {
        for (index, entry) in self.gallery.iter().enumerate() {
            query
                .check_comparable(entry)
                .map_err(|error| error.about(format_args!("against gallery[{index}]")))?;
        }
        // A blank image gets no global descriptor, and must not cost the others theirs.
        let has_global =
            |entry: &Features| !entry.global.is_empty() || entry.is_empty() && entry.network.is_some();
        let all_have_global = has_global(query) && self.gallery.iter().all(|entry| has_global(entry));
        if let Some(signature) = signature {
            let probe = Probe::new(self.cpu, signature, &self.frequencies);
            let values = workers.map(&self.gallery, |entry| {
                let words = signature_of(entry).map_or(0.0, |image| probe.score(image));
                let fused =
                    || (words.sqrt() + global_weight * cosine(&query.global, &entry.global).max(0.0)).powi(2);
                if all_have_global { fused() } else { words }
            });
            return Ok(Scores { values, measure: Measure::Asmk });
        }
        if !all_have_global {
            return Ok(Scores { values: vec![0.0; self.gallery.len()], measure: Measure::None });
        }
        let values = workers.map(&self.gallery, |entry| cosine(&query.global, &entry.global));
        Ok(Scores { values, measure: Measure::Cosine })
    }
}

fn signature_of(features: &Features) -> Option<&Signature> {
    if let Family::Sift { signature, .. } = &features.family { Some(signature) } else { None }
}

/// 0 where either vector is 0.
fn cosine(a: &[f32], b: &[f32]) -> f32 {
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
