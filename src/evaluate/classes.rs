//! The figures of the retrieval test, in which an image's class says what is right.

use serde::Serialize;

use crate::rank::Hit;

/// How one query fared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    /// The first result has the query's class.
    pub top1: bool,
    /// The first result has the query's class and is verified.
    pub accepted: bool,
    pub average_precision: f64,
    /// Verified results of another class.
    pub false_alarms: usize,
}

impl Outcome {
    /// `is_positive` says whether a gallery index has the query's class, as so many `positives` do. A
    /// similarity above `threshold` counts as verified.
    pub fn of(
        ranking: &[Hit],
        is_positive: impl Fn(usize) -> bool,
        positives: usize,
        threshold: f32,
    ) -> Self {
        let (mut found, mut precisions, mut false_alarms) = (0, 0.0, 0);
        for (rank, hit) in ranking.iter().enumerate() {
            if is_positive(hit.index) {
                found += 1;
                precisions += f64::from(found) / (rank + 1) as f64;
            } else if hit.similarity > threshold {
                false_alarms += 1;
            }
        }
        let right = ranking.first().filter(|hit| is_positive(hit.index));
        Self {
            top1: right.is_some(),
            accepted: right.is_some_and(|hit| hit.similarity > threshold),
            average_precision: precisions / positives.max(1) as f64,
            false_alarms,
        }
    }
}

/// Counts over all queries, and the same per query.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Figures {
    pub queries: usize,
    pub top1: usize,
    pub rank1: f64,
    pub map: f64,
    pub accepted: usize,
    pub accuracy: f64,
    pub false_alarms: usize,
    pub false_alarm_rate: f64,
}

impl Figures {
    pub fn of(outcomes: &[Outcome]) -> Self {
        let per_query = |total: f64| total / outcomes.len().max(1) as f64;
        let top1 = outcomes.iter().filter(|outcome| outcome.top1).count();
        let accepted = outcomes.iter().filter(|outcome| outcome.accepted).count();
        let false_alarms = outcomes.iter().map(|outcome| outcome.false_alarms).sum();
        Self {
            queries: outcomes.len(),
            top1,
            rank1: per_query(top1 as f64),
            map: per_query(outcomes.iter().map(|outcome| outcome.average_precision).sum()),
            accepted,
            accuracy: per_query(accepted as f64),
            false_alarms,
            false_alarm_rate: per_query(false_alarms as f64),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_match_a_hand_worked_case() {
        let hit = |(index, similarity)| Hit { index, similarity, score: 0.0, inliers: 0 };
        let ranking: Vec<_> = [0.9, 0.7, 0.5, 0.1].into_iter().enumerate().map(hit).collect();
        let outcomes = [
            Outcome::of(&ranking, |index| index == 0 || index == 2, 2, 0.6),
            Outcome::of(&ranking, |index| index == 1, 1, 0.6),
            Outcome::of(&ranking, |_| false, 0, 0.6),
            Outcome::of(&ranking[2..], |index| index == 2, 1, 0.6),
        ];
        let figures = Figures::of(&outcomes);
        assert_eq!((figures.top1, figures.accepted, figures.false_alarms), (2, 1, 4));
        assert_eq!((figures.rank1, figures.accuracy, figures.false_alarm_rate), (0.5, 0.25, 1.0));
        assert!((figures.map - ((1.0 + 2.0 / 3.0) / 2.0 + 0.5 + 0.0 + 1.0) / 4.0).abs() < 1e-12);
    }
}
