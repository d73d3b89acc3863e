//! The metrics of the retrieval test, in which an image's class says what is right.

use serde::Serialize;

use crate::pipeline::Hit;

/// How one query fared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    /// The first result has the query's class.
    pub top1: bool,
    /// The first result has the query's class and is verified.
    pub accepted: bool,
    /// See [`average_precision`].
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
        let right = ranking.first().filter(|hit| is_positive(hit.index));
        Self {
            top1: right.is_some(),
            accepted: right.is_some_and(|hit| hit.similarity > threshold),
            average_precision: average_precision(ranking.iter().map(|hit| is_positive(hit.index)), positives),
            false_alarms: ranking
                .iter()
                .filter(|hit| hit.similarity > threshold && !is_positive(hit.index))
                .count(),
        }
    }
}

/// The mean, over so many `positives`, of the precision at each one's rank. `are_positive` has a ranking, best first.
pub fn average_precision(are_positive: impl Iterator<Item = bool>, positives: usize) -> f64 {
    let ranks = (1u32..).zip(are_positive).filter(|&(_, is_positive)| is_positive);
    let precisions = (1u32..).zip(ranks).map(|(found, (rank, _))| f64::from(found) / f64::from(rank));
    precisions.fold(0.0, |sum, precision| sum + precision) / positives.max(1) as f64
}

/// Counts over all queries, and the same per query.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Metrics {
    /// The number of queries.
    pub queries: usize,
    /// Those whose first result has their class.
    pub top1: usize,
    /// `top1` as a share of the queries.
    pub rank1: f64,
    /// The mean average precision.
    pub map: f64,
    /// Those whose first result has their class and is verified.
    pub accepted: usize,
    /// `accepted` as a share of the queries.
    pub accuracy: f64,
    /// Verified results of another class.
    pub false_alarms: usize,
    /// `false_alarms` for each query; it can pass 1.
    pub false_alarm_rate: f64,
}

impl Metrics {
    /// From the outcome of each query.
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
    fn metrics_match_a_hand_worked_case() {
        let hit = |(index, similarity)| Hit { index, similarity, ..Hit::default() };
        let ranking: Vec<_> = [0.9, 0.7, 0.5, 0.1].into_iter().enumerate().map(hit).collect();
        let outcomes = [
            Outcome::of(&ranking, |index| index == 0 || index == 2, 2, 0.6),
            Outcome::of(&ranking, |index| index == 1, 1, 0.6),
            Outcome::of(&ranking, |_| false, 0, 0.6),
            Outcome::of(&ranking[2..], |index| index == 2, 1, 0.6),
        ];
        let metrics = Metrics::of(&outcomes);
        assert_eq!((metrics.top1, metrics.accepted, metrics.false_alarms), (2, 1, 4));
        assert_eq!((metrics.rank1, metrics.accuracy, metrics.false_alarm_rate), (0.5, 0.25, 1.0));
        assert!((metrics.map - ((1.0 + 2.0 / 3.0) / 2.0 + 0.5 + 0.0 + 1.0) / 4.0).abs() < 1e-12);
    }
}
