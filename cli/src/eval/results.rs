//! What a retrieval test finds, of each query and of all.

use std::fmt::{self, Display};
use std::path::Path;

use hz_rerank::evaluate::{Metrics, Outcome, Point};
use hz_rerank::{Entry, Found, VERIFIED_ABOVE};
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub gallery: usize,
    #[serde(flatten)]
    pub metrics: Metrics,
    /// Of the ranking by shortlist scores alone.
    pub before_verification: Ranked,
    /// At the rate of false alarms that the user named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_false_alarms: Option<Point>,
    pub seconds: Seconds,
}

#[derive(Serialize)]
pub struct Ranked {
    pub top1: usize,
    pub rank1: f64,
    pub map: f64,
}

#[derive(Serialize)]
pub struct Seconds {
    pub extraction: f64,
    pub shortlist: f64,
    pub verification: f64,
}

/// One query, with its best results.
pub struct Judged<'a> {
    pub path: &'a Path,
    pub features: &'a Entry<'a>,
    pub class: Option<Vec<u8>>,
    pub outcome: Outcome,
    pub shown: &'a [Found],
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { gallery, metrics, before_verification: before, at_false_alarms, seconds } = self;
        let Metrics { queries, top1, accepted, false_alarms, false_alarm_rate, .. } = metrics;
        let [rank1, map, accuracy, rank1_before, map_before] =
            [metrics.rank1, metrics.map, metrics.accuracy, before.rank1, before.map].map(|rate| 100.0 * rate);
        writeln!(out, "images        {gallery} in the gallery, {queries} queries")?;
        writeln!(out, "Rank-1        {rank1:.2} % ({top1}); {rank1_before:.2} % before verification")?;
        writeln!(out, "mAP           {map:.2} %; {map_before:.2} % before verification")?;
        writeln!(out, "accuracy      {accuracy:.2} % ({accepted} accepted above {VERIFIED_ABOVE})")?;
        writeln!(out, "false alarms  {false_alarm_rate:.3} a query ({false_alarms})")?;
        if let Some(Point { threshold, accuracy, false_alarm_rate }) = at_false_alarms {
            let accuracy = 100.0 * accuracy;
            writeln!(
                out,
                "threshold     above {threshold}: accuracy {accuracy:.2} %, {false_alarm_rate:.3} false alarms a query"
            )?;
        }
        let Seconds { extraction, shortlist, verification } = seconds;
        write!(
            out,
            "seconds       extraction {extraction:.2}, shortlist {shortlist:.2}, verification {verification:.2}"
        )
    }
}
