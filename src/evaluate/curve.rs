//! Accuracy against false alarms, as the threshold on similarity moves.

use serde::Serialize;

use crate::pipeline::Hit;

/// The retrieval test's metrics if a similarity above `threshold` counts as verified.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Point {
    /// A similarity.
    pub threshold: f32,
    /// The share of queries whose first result is right and above the threshold.
    pub accuracy: f64,
    /// Wrong results above the threshold, for each query.
    pub false_alarm_rate: f64,
}

/// Gathers rankings, and finds the thresholds that meet rates of false alarms.
pub struct Curve {
    queries: usize,
    /// Of the first results that are right.
    right: Vec<f32>,
    /// The highest of the wrong results, of which `kept` are wanted.
    wrong: Vec<f32>,
    kept: usize,
}

impl Curve {
    /// For so many queries, up to a rate of false alarms.
    pub fn new(queries: usize, max_rate: f64) -> Self {
        Self {
            queries,
            right: Vec::new(),
            wrong: Vec::new(),
            kept: allowed(queries, max_rate).saturating_add(1),
        }
    }

    /// One query's ranking; `is_positive` says whether a gallery index has its class.
    pub fn add(&mut self, ranking: &[Hit], is_positive: impl Fn(usize) -> bool) {
        self.right.extend(ranking.first().filter(|hit| is_positive(hit.index)).map(|hit| hit.similarity));
        self.wrong.extend(ranking.iter().filter(|hit| !is_positive(hit.index)).map(|hit| hit.similarity));
        if self.wrong.len() / 2 > self.kept {
            self.wrong.select_nth_unstable_by(self.kept, |a, b| b.total_cmp(a));
            self.wrong.truncate(self.kept);
        }
    }

    /// For each rate, up to the curve's highest: the lowest threshold that gives no more false alarms a query.
    pub fn meeting(&self, rates: &[f64]) -> Vec<Point> {
        let mut wrong = self.wrong.clone();
        wrong.sort_unstable_by(|a, b| b.total_cmp(a));
        let point = |&rate: &f64| {
            let threshold = wrong.get(allowed(self.queries, rate).min(self.kept - 1)).copied().unwrap_or(0.0);
            let share = |count: usize| count as f64 / self.queries.max(1) as f64;
            let accuracy = share(self.right.iter().filter(|&&similarity| similarity > threshold).count());
            Point {
                threshold,
                accuracy,
                false_alarm_rate: share(wrong.partition_point(|&similarity| similarity > threshold)),
            }
        };
        rates.iter().map(point).collect()
    }
}

/// A rate such as 0.29 is a little less as a double, and must still allow 29 in 100.
fn allowed(queries: usize, rate: f64) -> usize {
    (rate * queries as f64 + 1e-9) as usize
}
