//! The cheap score of every gallery entry, and the choice of those worth verifying.

use std::sync::Arc;

use crate::describe::Codebook;
use crate::describe::asmk::{Aggregator, Frequencies, Probe, Word};
use crate::error::{Result, ensure};
use crate::features::{Features, Kind};
use crate::order::highest;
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
        Ok(Some(highest(&self.values, if scored { length } else { usize::MAX }, eligible)))
    }

    /// What orders the unverified: weak `evidence` and the score together. It is never negative, and never
    /// falls as either rises.
    pub(super) fn support(&self, evidence: f32, score: f32) -> f32 {
        // Scores from elsewhere may differ by little and still be right, so chance must not reorder them.
        let beyond_chance = (evidence - CHANCE_EVIDENCE).max(0.0);
        match self.measure {
            Measure::Asmk => evidence + 8.0 * score.sqrt(),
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
    words: Option<Vec<Word>>,
}

impl Query {
    pub fn new(cpu: Cpu, workers: Workers, codebook: &Codebook, features: Arc<Features>) -> Result<Self> {
        features.kind().check_codebook(codebook.hash)?;
        Ok(Self {
            words: Aggregator { cpu, workers, vocabulary: &codebook.vocabulary }.query(&features),
            features,
        })
    }

    /// Where built-in features have global descriptors too, `global_weight` times their cosine is added to
    /// the square root of ASMK.
    pub fn scores(
        &self,
        cpu: Cpu,
        workers: Workers,
        candidates: &impl Candidates,
        global_weight: f32,
    ) -> Result<Scores> {
        let (ours, count) = (self.features.kind(), candidates.count());
        let mut all_have_global = ours.has_global();
        candidates.check_kinds(|theirs| {
            all_have_global &= theirs.has_global();
            ours.check_comparable(theirs)
        })?;
        let cosines = all_have_global
            .then(|| workers.map(0..count, |index| cosine(&self.features.global, candidates.global(index))));
        let words = self.words.as_ref().map(|words| candidates.asmk(cpu, workers, words));
        let fuse = |(words, cosine): (f32, f32)| (words.sqrt() + global_weight * cosine.max(0.0)).powi(2);
        let (values, measure) = match (words, cosines) {
            (Some(words), Some(cosines)) => {
                (words.into_iter().zip(cosines).map(fuse).collect(), Measure::Asmk)
            }
            (Some(words), None) => (words, Measure::Asmk),
            (None, Some(cosines)) => (cosines, Measure::Cosine),
            (None, None) => (vec![0.0; count], Measure::None),
        };
        Ok(Scores { values, measure })
    }
}

/// What a query is scored against.
pub(crate) trait Candidates: Sync {
    fn count(&self) -> usize;
    /// Gives `check` every kind of features that is among them, and says where it failed.
    fn check_kinds(&self, check: impl FnMut(Kind) -> Result<()>) -> Result<()>;
    /// Empty for none.
    fn global(&self, index: usize) -> &[f32];
    fn asmk(&self, cpu: Cpu, workers: Workers, words: &[Word]) -> Vec<f32>;
}

/// The gallery of one call. For so few queries, a scan costs less than making an inverted file.
pub(crate) struct Scan {
    pub gallery: Vec<Arc<Features>>,
    frequencies: Frequencies,
}

impl Scan {
    pub fn new(words: usize, gallery: Vec<Arc<Features>>) -> Self {
        Self {
            frequencies: Frequencies::new(words, gallery.iter().filter_map(|entry| entry.signature())),
            gallery,
        }
    }
}

impl Candidates for Scan {
    fn count(&self) -> usize {
        self.gallery.len()
    }

    fn check_kinds(&self, mut check: impl FnMut(Kind) -> Result<()>) -> Result<()> {
        self.gallery.iter().enumerate().try_for_each(|(index, entry)| {
            check(entry.kind()).map_err(|error| error.about(format_args!("against gallery[{index}]")))
        })
    }

    fn global(&self, index: usize) -> &[f32] {
        &self.gallery[index].global
    }

    fn asmk(&self, cpu: Cpu, workers: Workers, words: &[Word]) -> Vec<f32> {
        let probe = Probe::new(words, &self.frequencies);
        let table = probe.table(self.frequencies.counts.len());
        workers.map(&self.gallery, |entry| {
            entry.signature().map_or(0.0, |image| probe.score(cpu, &table, image))
        })
    }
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
