//! `hz search`: ranks a gallery for queries.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hz_rerank::Found;
use serde::Serialize;

use crate::output::{Failure, Name, Output, SomeFailed};
use crate::settings::Settings;
use crate::{folders, galleries};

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
    /// Images, features files, and folders of them; or, if built with the feature opencv, one video or camera:N
    #[arg(required = true)]
    queries: Vec<PathBuf>,
    /// How many results each query gets
    #[arg(long, short = 'k', default_value_t = 10, value_name = "N")]
    top: usize,
    /// In a video, the time from one searched frame to the next; 0 searches all
    #[arg(long, default_value_t = 0.2, value_name = "SECONDS")]
    every: f64,
}

#[derive(Serialize)]
struct Report {
    queries: Vec<Answer>,
    failed: Vec<Failure>,
}

#[derive(Serialize)]
struct Answer {
    query: Name,
    results: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    id: Name,
    label: Option<Name>,
    similarity: f32,
    verified: bool,
    score: f32,
    inliers: usize,
}

impl Row {
    fn of(Found { item, hit }: Found) -> Self {
        let id = Name::new(&item.id);
        let label = item.label.as_deref().map(Name::new);
        let verified = hit.is_verified();
        Self { id, label, similarity: hit.similarity, verified, score: hit.score, inliers: hit.inliers }
    }
}

fn is_video(query: &Path) -> bool {
    const EXTENSIONS: [&str; 10] = ["avi", "flv", "m4v", "mkv", "mov", "mp4", "mpg", "ts", "webm", "wmv"];
    let is_camera = query.to_str().is_some_and(|name| name.starts_with("camera:"));
    is_camera
        || query.is_file()
            && query
                .extension()
                .is_some_and(|own| EXTENSIONS.iter().any(|kind| own.eq_ignore_ascii_case(kind)))
}

#[cfg(feature = "opencv")]
fn watch(settings: &Settings, output: Output, args: &Args, video: &Path) -> Result<()> {
    let (gallery, left_out) = galleries::open(settings, &args.gallery)?;
    crate::video::run(&gallery, output, video, args.every)?;
    SomeFailed::check(&left_out)
}

#[cfg(not(feature = "opencv"))]
fn watch(_: &Settings, _: Output, _: &Args, video: &Path) -> Result<()> {
    anyhow::bail!("{} is a video or a camera; build hz with --features opencv", Name::of(video))
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    if let Some(video) = args.queries.iter().find(|query| is_video(query)) {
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
    let (report, mut text) = (Report { queries, failed }, String::new());
    for Answer { query, results } in &report.queries {
        writeln!(text, "{query}{}", if results.is_empty() { ": no results" } else { "" })?;
        for Row { id, label, similarity, verified, inliers, .. } in results {
            let verdict = if *verified { "verified" } else { "" };
            let label = label.clone().unwrap_or_default();
            writeln!(text, "  {similarity:.3} {verdict:8} {inliers:4} inliers  {label}  {id}")?;
        }
    }
    output.print(&report, text)?;
    SomeFailed::conclude(report.queries.len(), &report.failed)
}
