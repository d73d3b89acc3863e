//! The cheap score of every gallery entry, and the choice of those worth verifying.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use crate::describe::asmk::{Frequencies, Probe, Word};
use crate::error::{Result, ensure};
use crate::features::{Features, Kind};
use crate::order::highest;
use crate::simd::Cpu;
use crate::workers::Workers;

/// Unrelated images seldom reach this share of the evidence that verifies.
const CHANCE_EVIDENCE: f32 = 0.4;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Measure {
    Asmk,
    Cosine,
    /// A caller's own, of any range.
    Given,
    /// What re-ranking stages made of another measure.
    Reranked,
    /// The features carry nothing to score by.
    None,
}

pub(crate) struct Scores {
    pub(super) values: Vec<f32>,
    pub(super) measure: Measure,
}

impl Scores {
    pub fn given(values: Vec<f32>) -> Self {
        // Adding 0 turns −0 into +0, which sort as equals.
        Self { values: values.into_iter().map(|value| value + 0.0).collect(), measure: Measure::Given }
    }

    pub(super) fn reranked(values: Vec<f32>) -> Self {
        Self { values, measure: Measure::Reranked }
    }

    pub(super) fn are_cosines(&self) -> bool {
        self.measure == Measure::Cosine
    }

    /// Refuses features that carry nothing for a key of the configuration to work on.
    pub(super) fn check_scored(&self, key: &str) -> Result<()> {
        ensure!(
            self.measure != Measure::None,
            Incompatible,
            "{key} ranks by global descriptors, and not every entry has one"
        );
        Ok(())
    }

    /// The entries to verify: the best `length` that are `eligible`, or all where there is no score.
    /// `None` where `length` is 0 and the scores are the result.
    pub fn shortlist(&self, length: usize, eligible: impl Fn(usize) -> bool) -> Result<Option<Vec<usize>>> {
        let scored = self.measure != Measure::None;
        if length == 0 {
            return self.check_scored("shortlist = 0").map(|()| None);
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
            // Weak geometry has had its say in the stages that ask for it.
            Measure::Reranked => 1.0 + score,
            Measure::None => evidence,
        }
    }
}

/// What a query is scored against.
pub(crate) trait Candidates: Sync {
    fn count(&self) -> usize;
    /// Gives `check` every kind of features that is among them, and says where it failed.
    fn check_kinds(&self, check: &mut dyn FnMut(Kind) -> Result<()>) -> Result<()>;
    /// Empty for none.
    fn global(&self, index: usize) -> &[f32];
    fn code(&self, index: usize) -> &[u8];
    /// For each entry, a number that no other features have had.
    fn identities(&self) -> Cow<'_, [u64]>;
    fn asmk(&self, cpu: Cpu, workers: Workers, words: &[Word]) -> Vec<f32>;
}

/// The gallery of one call. For so few queries, a scan costs less than making an inverted file.
pub(crate) struct Scan {
    pub gallery: Vec<Arc<Features>>,
    frequencies: Frequencies,
    identities: OnceLock<Vec<u64>>,
}

impl Scan {
    pub fn new(words: usize, gallery: Vec<Arc<Features>>) -> Self {
        Self {
            frequencies: Frequencies::new(words, gallery.iter().filter_map(|entry| entry.signature())),
            gallery,
            identities: OnceLock::new(),
        }
    }
}

impl Candidates for Scan {
    fn count(&self) -> usize {
        self.gallery.len()
    }

    fn check_kinds(&self, check: &mut dyn FnMut(Kind) -> Result<()>) -> Result<()> {
        self.gallery.iter().enumerate().try_for_each(|(index, entry)| {
            check(entry.kind()).map_err(|error| error.about(format_args!("against gallery[{index}]")))
        })
    }

    fn global(&self, index: usize) -> &[f32] {
        &self.gallery[index].global
    }

    fn code(&self, index: usize) -> &[u8] {
        self.gallery[index].code()
    }

    fn identities(&self) -> Cow<'_, [u64]> {
        self.identities.get_or_init(|| self.gallery.iter().map(|entry| entry.fingerprint()).collect()).into()
    }

    fn asmk(&self, cpu: Cpu, workers: Workers, words: &[Word]) -> Vec<f32> {
        let probe = Probe::new(words, &self.frequencies);
        let table = probe.table(self.frequencies.counts.len());
        let score =
            |entry: &Arc<Features>| entry.signature().map_or(0.0, |image| probe.score(cpu, &table, image));
        workers
            .map(self.gallery.chunks(workers.share(self.count(), 16)), |part| {
                part.iter().map(score).collect::<Vec<_>>()
            })
            .concat()
    }
}
