//! `hz search`: ranks a gallery for queries.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hz_rerank::objects::{Track, TrackState};
use hz_rerank::{Found, Hit, Outline};
use serde::Serialize;

use crate::output::{Answers, Identity, Name, Output, SomeFailed};
use crate::settings::Settings;
use crate::{folders, galleries, track, video};

/// Finds the gallery's images that show what a query does
///
/// A similarity above 0.6 is verified: the same object. `hz match` shows why.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hz search photos.hz query.jpg\n  hz search photos/ queries/ --top 3 --json"
)]
pub struct Args {
    /// A gallery file, an export, or a folder of images
    gallery: PathBuf,
    /// Images, features files, and folders of them; or one video, as `hz track` takes it
    #[arg(required = true)]
    queries: Vec<PathBuf>,
    /// How many results each query gets
    #[arg(long, short = 'k', default_value_t = 10, value_name = "N")]
    top: usize,
    /// In a video, the time from one frame that is looked at to the next; 0 takes all
    #[arg(long, default_value_t = 0.2, value_name = "SECONDS")]
    every: f64,
}

#[derive(Serialize)]
struct Answer {
    query: Name,
    results: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    entry: Identity,
    similarity: f32,
    verified: bool,
    score: f32,
    inliers: usize,
    outline: Option<Outline>,
}

impl Row {
    fn of(Found { item, hit, data }: Found) -> Self {
        let Hit { similarity, score, inliers, outline, .. } = hit;
        Self {
            entry: Identity::new(&item, &data),
            similarity,
            verified: hit.is_verified(),
            score,
            inliers,
            outline,
        }
    }
}

/// A time in which an entry was in view.
#[derive(Serialize)]
struct Sighting {
    #[serde(flatten)]
    entry: Identity,
    /// Seconds from the start, of its first and last frames.
    from: f64,
    to: f64,
    /// The highest.
    similarity: f32,
}

/// Prints each sighting when it ends.
fn watch(settings: &Settings, output: Output, args: &Args, video: &Path) -> Result<()> {
    let failed = track::follow(settings, &args.gallery, video, args.every, |_, tracks| {
        for Track { object, seconds: [from, to], .. } in
            tracks.into_iter().filter(|track| track.state == TrackState::Gone)
        {
            let (entry, similarity) = (Identity::new(&object.item, &object.data), object.similarity);
            let text = format!("{from:8.2} to {to:8.2} s  {similarity:.3}  {entry}");
            output.print_line(&Sighting { entry, from, to, similarity }, text)?;
        }
        Ok(())
    })?;
    SomeFailed::check(&failed)
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    if let Some(video) = args.queries.iter().find(|query| video::is_named_by(query)) {
        anyhow::ensure!(
            args.queries.len() == 1,
            "{} is a video, which must be the only query",
            Name::of(video)
        );
        return watch(settings, output, args, video);
    }
    let (paths, mut failed) = folders::walk(&args.queries)?;
    let (gallery, left_out) = galleries::open(settings, &args.gallery)?;
    let answers = galleries::ask(&gallery, &paths, &mut failed, |entries| gallery.search(entries, args.top))?
        .into_iter();
    let queries = answers
        .map(|(query, found)| Answer { query, results: found.into_iter().map(Row::of).collect() })
        .collect();
    failed.extend(left_out);
    let (report, mut text) = (Answers { queries, failed }, String::new());
    for Answer { query, results } in &report.queries {
        writeln!(text, "{query}{}", if results.is_empty() { ": no results" } else { "" })?;
        for Row { entry, similarity, verified, inliers, .. } in results {
            let verdict = if *verified { "verified" } else { "" };
            writeln!(text, "  {similarity:.3} {verdict:8} {inliers:4} inliers  {entry}")?;
        }
    }
    output.print(&report, text)?;
    SomeFailed::conclude(report.queries.len(), &report.failed)
}
