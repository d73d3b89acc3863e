//! `hz match`: one pair in detail.

use std::path::PathBuf;

use anyhow::Result;
use hz_rerank::{Difference, Engine, Entry, Outline, Refusal, draw};
use serde::Serialize;

use crate::output::{Output, matrix};
use crate::picture;

/// Tells whether two images show the same object, and why
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hz match query.jpg photos/cover.jpg --draw why.png")]
pub struct Args {
    /// The query: an image or a features file
    a: PathBuf,
    /// What it is matched with
    b: PathBuf,
    /// Writes a PNG picture of both, with the inliers, the outline of each in the other, and where they differ
    #[arg(long, value_name = "FILE")]
    draw: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    similarity: f32,
    verified: bool,
    refusal: Option<Refusal>,
    matches: usize,
    inliers: usize,
    /// From A's pixels to B's, by rows.
    transform: Option<[[f64; 3]; 3]>,
    /// B's corners in A.
    outline: Option<Outline>,
    /// For each inlier: x and y in A, and in B.
    points: Vec<[[f32; 2]; 2]>,
    differences: Vec<Difference>,
}

pub fn run(engine: &Engine, output: Output, args: &Args) -> Result<()> {
    let (a, b) = (Entry::Path(&args.a), Entry::Path(&args.b));
    let found = engine.verify_pair(&a, &b)?;
    if let Some(path) = &args.draw {
        picture::file(path, &[&args.a, &args.b])?
            .commit(&draw::to_png(&engine.draw_pair(&a, &b, &found)?)?)?;
    }
    let transform = found.transform.map(matrix);
    let similarity = found.similarity;
    let matches = found.matches.len();
    let inliers = found.inliers.len();
    let report = Report {
        similarity,
        verified: found.is_verified(),
        matches,
        inliers,
        transform,
        outline: found.outline,
        refusal: found.refusal,
        points: found.points,
        differences: found.differences,
    };
    let verdict = if report.verified { "verified" } else { "not verified" };
    let rows = transform
        .iter()
        .flatten()
        .map(|[a, b, c]| format!("\n  {a:12.6} {b:12.6} {c:12.3}"))
        .collect::<String>();
    let reason = report.refusal.map(|refusal| format!("\nwhy: {refusal}")).unwrap_or_default();
    let place = where_they_differ(&report.differences);
    let heading = if transform.is_some() { "\nfrom A to B:" } else { "" };
    output.print(
        &report,
        format_args!(
            "{verdict}: similarity {similarity:.3}, {inliers} inliers of {matches} matches{reason}{place}{heading}{rows}"
        ),
    )
}

/// A line with the box around the differences in each image, if there are any.
fn where_they_differ(differences: &[Difference]) -> String {
    if differences.is_empty() {
        return String::new();
    }
    let [in_a, in_b] = [0, 1].map(|side| {
        let [[left, right], [top, bottom]] = [0, 1].map(|axis| {
            let centres = differences.iter().map(|difference| difference.centres[side][axis]);
            [centres.clone().fold(f32::MAX, f32::min), centres.fold(f32::MIN, f32::max)]
        });
        format!("({left:.0}, {top:.0}) to ({right:.0}, {bottom:.0})")
    });
    format!("\nthey differ in {} squares, from {in_a} in A and from {in_b} in B", differences.len())
}
