//! The cheap score of every gallery entry, and the choice of those worth verifying.

use crate::error::{Result, ensure};
use crate::runtime::order::highest;

/// Unrelated images seldom reach this share of the evidence that verifies.
const CHANCE_EVIDENCE: f32 = 0.4;

/// What scores are, which decides how they mix with weak geometric evidence.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Measure {
    Asmk,
    Cosine,
    /// A caller's own, of any range.
    Given,
    /// What a rescorer made of another measure.
    Rescored,
    /// The features carry nothing to score by.
    None,
}

#[derive(Clone)]
pub(crate) struct Scores {
    pub values: Vec<f32>,
    pub measure: Measure,
}

impl Scores {
    pub fn given(values: Vec<f32>) -> Self {
        // Adding 0 turns −0 into +0, which sort as equals.
        Self { values: values.into_iter().map(|value| value + 0.0).collect(), measure: Measure::Given }
    }

    /// With the values that a rescorer gave. If it changed nothing, weak geometry is still the best guide.
    pub fn rescored(self, mut values: Vec<f32>) -> Self {
        if values == self.values {
            return self;
        }
        // The largest magnitude becomes ½, so that no score is taken for a verified similarity.
        let top = values.iter().fold(f32::MIN_POSITIVE, |top, score| top.max(score.abs()));
        values.iter_mut().for_each(|score| *score = 0.5 * (*score / top));
        Self { values, measure: Measure::Rescored }
    }

    /// Refuses features that carry nothing for a key of the configuration to work on.
    pub fn check_scored(&self, key: &str) -> Result<()> {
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
    pub fn support(&self, evidence: f32, score: f32) -> f32 {
        // Scores from elsewhere may differ by little and still be right, so chance must not reorder them.
        let beyond_chance = (evidence - CHANCE_EVIDENCE).max(0.0);
        match self.measure {
            Measure::Asmk => evidence + 8.0 * score.sqrt(),
            Measure::Cosine | Measure::Given => {
                beyond_chance + 1.0 + score.clamp(-1.0, 1.0) + score.max(1.0).ln()
            }
            // A rescorer that wants weak geometry has used it already.
            Measure::Rescored => 1.0 + score,
            Measure::None => evidence,
        }
    }
}
