//! `hz recognize`: a label for each query.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use hz_rerank::Recognised;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::output::{Answers, Identity, Name, Output, SomeFailed};
use crate::settings::Settings;
use crate::{folders, galleries};

/// Names what each query shows, by a vote of the verified results, or says "unknown"
///
/// Confidence is the label's share of the votes. Credibility is the share of the gallery's own images whose
/// neighbours agree no better with their labels.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hz recognize photos.hz query.jpg\n  hz recognize photos/ queries/ --set vote.method=cbw-d --json"
)]
pub struct Args {
    /// A gallery file, an export, or a folder with a folder for each class
    gallery: PathBuf,
    /// Images, features files, and folders of them
    #[arg(required = true)]
    queries: Vec<PathBuf>,
}

/// With no label, the query is unknown.
#[derive(Default, Serialize)]
struct Answer {
    query: Name,
    label: Option<Name>,
    /// The best verified entry with that label.
    id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<RawValue>>,
    similarity: f32,
    confidence: f32,
    credibility: f32,
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    let (paths, mut failed) = folders::walk(&args.queries)?;
    let (gallery, left_out) = galleries::open(settings, &args.gallery)?;
    let answer = |(query, recognised): (Name, Option<Recognised>)| match recognised {
        Some(Recognised { found, confidence, credibility }) => {
            let Identity { id, label, data } = Identity::new(&found.item, &found.data);
            Answer {
                query,
                label,
                id: Some(id),
                data,
                similarity: found.hit.similarity,
                confidence,
                credibility,
            }
        }
        None => Answer { query, ..Answer::default() },
    };
    let queries = galleries::ask(&gallery, &paths, &mut failed, |entries| gallery.recognise(entries))?
        .into_iter()
        .map(answer)
        .collect();
    failed.extend(left_out);
    let (report, mut text) = (Answers { queries, failed }, String::new());
    for Answer { query, label, confidence, credibility, .. } in &report.queries {
        match label {
            Some(label) => writeln!(
                text,
                "{query}  {label}  (confidence {confidence:.2}, credibility {credibility:.2})"
            )?,
            None => writeln!(text, "{query}  unknown")?,
        }
    }
    output.print(&report, text)?;
    SomeFailed::conclude(report.queries.len(), &report.failed)
}
