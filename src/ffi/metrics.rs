//! The retrieval test on a caller's own rankings.

use std::collections::HashMap;

use libc::c_int;

use super::arguments::{count, fill_optional, pointer, slice};
use super::error::boundary;
use super::growable::Growable;
use crate::error::{Result, ensure};
use crate::evaluate::{Curve, Metrics, Outcome, Point};
use crate::pipeline::Hit;

/// Rankings, and the classes that say what is right. Start from HZ_RANKINGS_INIT.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hz_rankings {
    pub struct_size: u32,
    pub query_count: c_int,
    pub gallery_count: c_int,
    /// The length of a row. An image of a query's class that its row lacks counts as never found.
    pub top_k: c_int,
    /// query_count packed rows of gallery indices, best first; -1 ends a row.
    pub indices: *const c_int,
    /// The similarity of each of those.
    pub similarities: *const f32,
    /// Any number for each class: one for each query, and one for each gallery image.
    pub query_classes: *const c_int,
    pub gallery_classes: *const c_int,
}

impl Growable for hz_rankings {
    const REQUIRED_BYTES: usize = std::mem::offset_of!(Self, gallery_classes) + size_of::<*const c_int>();
}

impl hz_rankings {
    /// Gives `visit` each query's ranking, its class and the gallery's classes.
    unsafe fn each(rankings: *const Self, mut visit: impl FnMut(&[Hit], c_int, &[c_int])) -> Result<()> {
        let this = unsafe { Self::copied("rankings", rankings)? };
        let (queries, top_k) = (count("query_count", this.query_count)?, count("top_k", this.top_k)?);
        let classes = unsafe {
            slice("gallery_classes", this.gallery_classes, count("gallery_count", this.gallery_count)?)
        }?;
        let indices = unsafe { slice("indices", this.indices, queries.saturating_mul(top_k)) }?;
        let similarities = unsafe { slice("similarities", this.similarities, indices.len()) }?;
        let mut last_seen_by = vec![usize::MAX; classes.len()];
        for (query, &class) in
            unsafe { slice("query_classes", this.query_classes, queries) }?.iter().enumerate()
        {
            let hit = |at: usize| {
                let (index, similarity) = (indices[at] as usize, similarities[at]);
                ensure!(
                    index < classes.len(),
                    Argument,
                    "indices[{at}] is {}; the gallery has {} images",
                    indices[at],
                    classes.len()
                );
                ensure!(
                    std::mem::replace(&mut last_seen_by[index], query) != query,
                    Argument,
                    "row {query} has index {index} twice"
                );
                ensure!(similarity.is_finite(), Argument, "similarities[{at}] is NaN or infinite");
                Ok(Hit { index, similarity, ..Hit::default() })
            };
            let row = (query * top_k..(query + 1) * top_k).take_while(|&at| indices[at] != -1);
            visit(&row.map(hit).collect::<Result<Vec<_>>>()?, class, classes);
        }
        Ok(())
    }
}

/// The metrics of `hz eval`. Rates are counts divided by the number of queries.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct hz_figures {
    pub top1: i64,
    pub accepted: i64,
    pub false_alarms: i64,
    pub rank1: f64,
    pub map: f64,
    pub accuracy: f64,
    pub false_alarm_rate: f64,
}

/// Judges rankings, in which a similarity above threshold (usually HZ_VERIFIED_ABOVE) counts as verified.
/// average_precisions may be NULL; otherwise it receives one value for each query.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_rankings_evaluate(
    rankings: *const hz_rankings,
    threshold: f32,
    out: *mut hz_figures,
    average_precisions: *mut f64,
) -> c_int {
    boundary(|| unsafe {
        ensure!(!threshold.is_nan(), Argument, "threshold is NaN");
        let out = pointer("out", out)?;
        let mut outcomes = Vec::new();
        let mut sizes = HashMap::new();
        hz_rankings::each(rankings, |ranking, class, classes| {
            let positives = *sizes
                .entry(class)
                .or_insert_with(|| classes.iter().filter(|&&other| other == class).count());
            outcomes.push(Outcome::of(ranking, |index| classes[index] == class, positives, threshold));
        })?;
        let Metrics { top1, rank1, map, accepted, accuracy, false_alarms, false_alarm_rate, .. } =
            Metrics::of(&outcomes);
        let [top1, accepted, false_alarms] = [top1, accepted, false_alarms].map(|count| count as i64);
        out.write(hz_figures { top1, accepted, false_alarms, rank1, map, accuracy, false_alarm_rate });
        fill_optional(average_precisions, outcomes.iter().map(|outcome| outcome.average_precision));
        Ok(())
    })
}

/// Gives the lowest threshold above which the rankings have at most false_alarm_rate false alarms a query.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_threshold_find(
    rankings: *const hz_rankings,
    false_alarm_rate: f64,
    threshold: *mut f32,
) -> c_int {
    boundary(|| unsafe {
        ensure!(
            false_alarm_rate >= 0.0,
            Argument,
            "false_alarm_rate is {false_alarm_rate}; it must be 0 or more"
        );
        let out = pointer("threshold", threshold)?;
        let queries = hz_rankings::copied("rankings", rankings)?.query_count;
        let mut curve = Curve::new(count("query_count", queries)?, false_alarm_rate);
        hz_rankings::each(rankings, |ranking, class, classes| {
            curve.add(ranking, |index| classes[index] == class)
        })?;
        let Point { threshold, .. } = curve.meeting(&[false_alarm_rate])[0];
        out.write(threshold);
        Ok(())
    })
}
