//! `hz eval`: the retrieval test.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use hz_rerank::evaluate::{Figures, Outcome};
use hz_rerank::{Engine, Entry, VERIFIED_ABOVE};
use serde::Serialize;

use crate::{folders, progress};

/// Queries for each thread in one call: enough to keep all busy, few enough to keep memory level.
const QUERIES_PER_THREAD: usize = 48;

/// Ranks a gallery for each query and reports how well that went
///
/// An image's class is the name of its folder, and a result is right if it has the query's class.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hz eval photos/gallery photos/query --json")]
pub struct Args {
    gallery_dir: PathBuf,
    query_dir: PathBuf,
    /// Prints the figures as JSON, with rates as fractions
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    gallery: usize,
    #[serde(flatten)]
    figures: Figures,
    /// Of the ranking by shortlist scores alone.
    before_verification: Ranked,
    seconds: Seconds,
}

#[derive(Serialize)]
struct Ranked {
    top1: usize,
    rank1: f64,
    map: f64,
}

#[derive(Serialize)]
struct Seconds {
    extraction: f64,
    shortlist: f64,
    verification: f64,
}

pub fn run(engine: &Engine, args: &Args) -> Result<()> {
    let (gallery, queries) = (folders::images(&args.gallery_dir)?, folders::images(&args.query_dir)?);
    let report = evaluate(engine, &gallery, &queries)?;
    let text = if args.json { serde_json::to_string_pretty(&report)? } else { report.to_text() };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

fn evaluate(engine: &Engine, gallery_paths: &[PathBuf], query_paths: &[PathBuf]) -> Result<Report> {
    let bar = progress::bar("testing", gallery_paths.len() + query_paths.len());
    let (mut extraction, mut ranking) = (Duration::ZERO, Duration::ZERO);
    let mut extract = |paths: &[PathBuf]| -> Result<Vec<Entry>> {
        let (entries, start): (Vec<_>, _) =
            (paths.iter().map(|path| Entry::Path(path)).collect(), Instant::now());
        let features = engine.extract_all(&entries, || bar.inc(1))?;
        extraction += start.elapsed();
        Ok(features.into_iter().map(Entry::Features).collect())
    };
    let gallery = extract(gallery_paths)?;
    let classes: Vec<_> = gallery_paths.iter().map(|path| class_of(path)).collect();

    let (mut outcomes, mut before) = (Vec::new(), Vec::new());
    for paths in query_paths.chunks(QUERIES_PER_THREAD * engine.config().threads) {
        let queries = extract(paths)?;
        let start = Instant::now();
        let rankings = engine.rerank(&queries, &gallery, gallery.len())?;
        ranking += start.elapsed();
        for (path, mut hits) in paths.iter().zip(rankings) {
            let class = class_of(path);
            outcomes.push(Outcome::of(&hits, |index| classes[index] == class));
            hits.sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then(a.index.cmp(&b.index)));
            before.push(Outcome::of(&hits, |index| classes[index] == class));
        }
    }
    // The stages of different queries run side by side, so they share the elapsed time by their work.
    let [shortlist, verification] = engine.time_spent().map(|time| time.as_secs_f64());
    let share = ranking.as_secs_f64() / (shortlist + verification).max(f64::MIN_POSITIVE);
    let seconds = Seconds {
        extraction: extraction.as_secs_f64(),
        shortlist: shortlist * share,
        verification: verification * share,
    };
    let Figures { top1, rank1, map, .. } = Figures::of(&before);
    let before_verification = Ranked { top1, rank1, map };
    Ok(Report { gallery: gallery.len(), figures: Figures::of(&outcomes), before_verification, seconds })
}

/// The name of the folder that holds an image, also where the path calls it `.` or `..`.
fn class_of(image: &Path) -> Option<OsString> {
    let folder = image.parent()?;
    folder.file_name().map(Into::into).or_else(|| folder.canonicalize().ok()?.file_name().map(Into::into))
}

impl Report {
    fn to_text(&self) -> String {
        let Self {
            gallery,
            figures,
            before_verification: before,
            seconds: Seconds { extraction, shortlist, verification },
        } = self;
        let Figures { queries, top1, accepted, false_alarms, false_alarm_rate, .. } = figures;
        let [rank1, map, accuracy, rank1_before, map_before] =
            [figures.rank1, figures.map, figures.accuracy, before.rank1, before.map].map(|rate| 100.0 * rate);
        format!(
            "images        {gallery} in the gallery, {queries} queries\n\
             Rank-1        {rank1:.2} % ({top1}); {rank1_before:.2} % before verification\n\
             mAP           {map:.2} %; {map_before:.2} % before verification\n\
             accuracy      {accuracy:.2} % ({accepted} accepted above {VERIFIED_ABOVE})\n\
             false alarms  {false_alarm_rate:.3} a query ({false_alarms})\n\
             seconds       extraction {extraction:.2}, shortlist {shortlist:.2}, verification {verification:.2}"
        )
    }
}
