//! The retrieval test, in which an image's class says what is right.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hz_rerank::evaluate::{Curve, Metrics, Outcome};
use hz_rerank::image::Role;
use hz_rerank::{Entry, Found, Hit, Scrutiny, VERIFIED_ABOVE};

use super::folder::Inputs;
use super::report::{MAX_PLOTTED_RATE, Page};
use super::results::{Judged, Ranked, Report, Seconds};
use super::top::Top;
use super::{Args, SHOWN};
use crate::galleries::Source;
use crate::output::{Output, SomeFailed, complain};
use crate::settings::Settings;
use crate::{folders, galleries, labels, progress};

/// How a query of a class fared in its whole ranking, and in that by shortlist scores alone.
pub fn judge(found: &[Found], class: Option<&[u8]>, curve: Option<&mut Curve>) -> [Outcome; 2] {
    let mut is_right = vec![false; found.len()];
    found.iter().for_each(|found| {
        is_right[found.hit.index] = class.is_some() && found.item.label.as_deref() == class
    });
    let mut hits: Vec<_> = found.iter().map(|found| found.hit).collect();
    let positives = is_right.iter().filter(|&&right| right).count();
    let of = |hits: &[Hit]| Outcome::of(hits, |index| is_right[index], positives, VERIFIED_ABOVE);
    let verified = of(&hits);
    curve.into_iter().for_each(|curve| curve.add(&hits, |index| is_right[index]));
    hits.sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then(a.index.cmp(&b.index)));
    [verified, of(&hits)]
}

pub fn run(
    settings: &Settings,
    output: Output,
    roots @ [gallery, query_dir]: [&Path; 2],
    args: &Args,
) -> Result<()> {
    let queries = folders::images(query_dir)?;
    let start = Instant::now();
    let source = Source::new(settings, gallery)?;
    let enrolled = source.gallery.items()?.into_iter().map(|item| folders::path_of(&item.id));
    let inputs =
        Inputs { roots, images: enrolled.chain(source.images.iter().chain(&queries).cloned()).collect() };
    let mut top = args.top_dir.as_ref().map(|folder| Top::new(folder, &inputs)).transpose()?;
    let mut page = args.report.as_ref().map(|folder| Page::new(folder, &inputs)).transpose()?;
    let (gallery, mut failed) = {
        let arrays =
            [("gallery", &folders::entries(&source.images)[..]), ("query", &folders::entries(&queries))];
        source.gallery.engine().check_readable(&arrays, Scrutiny::Header)?;
        source.enroll()?
    };
    let (engine, items) = (gallery.engine(), gallery.items()?);
    ensure!(!items.is_empty() || !failed.is_empty(), "the gallery is empty");
    let classes = labels::of_queries(query_dir, &queries, &items);
    let (mut extraction, mut ranking) = (start.elapsed(), Duration::ZERO);

    let mut curve = Curve::new(queries.len(), args.false_alarms.unwrap_or_default().max(MAX_PLOTTED_RATE));
    let bar = progress::bar("testing", queries.len());
    let mut outcomes = Vec::new();
    let mut before = Vec::new();
    let size = galleries::batch_size(engine.config().threads);
    for (paths, classes) in queries.chunks(size).zip(classes.chunks(size)) {
        let start = Instant::now();
        let read = galleries::readable(engine, paths, Role::Query, &mut failed, || bar.inc(1))?;
        // After a file that is bad past its header, the rest are read only so that all such files are named.
        if !failed.is_empty() {
            continue;
        }
        let features: Vec<_> = read.into_iter().map(|(_, features)| Entry::Features(features)).collect();
        let extracted = start.elapsed();
        let rankings = gallery.search(&features, usize::MAX)?;
        (extraction, ranking) = (extraction + extracted, ranking + start.elapsed() - extracted);
        for (((path, class), features), found) in paths.iter().zip(classes).zip(&features).zip(rankings) {
            let [outcome, scored] = judge(&found, class.as_deref(), Some(&mut curve));
            let judged = Judged {
                path,
                features,
                class: class.clone(),
                outcome,
                shown: &found[..found.len().min(SHOWN)],
            };
            before.push(scored);
            outcomes.push(judged.outcome);
            top.iter_mut().try_for_each(|top| top.add(query_dir, &judged))?;
            page.iter_mut().try_for_each(|page| page.add(&gallery, query_dir, &judged))?;
        }
    }
    drop(bar);
    SomeFailed::forbid(&failed)?;
    if outcomes.iter().all(|outcome| outcome.average_precision == 0.0) {
        complain(format_args!(
            "no query's class is in the gallery; an image's class is the name of its folder, or its label"
        ));
    }
    // The stages of different queries run side by side, so they share the elapsed time by their work.
    let [shortlist, verification] = engine.time_spent().map(|time| time.as_secs_f64());
    let share = ranking.as_secs_f64() / (shortlist + verification).max(f64::MIN_POSITIVE);
    let Metrics { top1, rank1, map, .. } = Metrics::of(&before);
    let report = Report {
        gallery: items.len(),
        metrics: Metrics::of(&outcomes),
        before_verification: Ranked { top1, rank1, map },
        at_false_alarms: args.false_alarms.map(|rate| curve.meeting(&[rate])[0]),
        seconds: Seconds {
            extraction: extraction.as_secs_f64(),
            shortlist: shortlist * share,
            verification: verification * share,
        },
    };
    page.into_iter().try_for_each(|page| page.finish(&report, &curve))?;
    top.into_iter().try_for_each(Top::finish)?;
    output.print(&report, &report)
}
