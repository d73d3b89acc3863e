//! `hz eval`: how well a gallery is ranked for queries.

mod classes;
mod folder;
mod report;
mod results;
mod revisited;
mod top;

use std::path::PathBuf;

use anyhow::{Result, ensure};

pub use classes::judge;

use crate::output::Output;
use crate::settings::Settings;

/// How many of a query's results are shown or copied.
const SHOWN: usize = 20;

/// Ranks a gallery for each query and reports how well that went
///
/// An image's class is the name of its folder, or its label in a gallery file, and a result is right if it
/// has the query's class. With --truth, the protocol of revisited Oxford and Paris says what is right.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hz eval photos/gallery photos/query --report report/
  hz eval photos.hz photos/query --false-alarms 0.01 --json
  hz eval roxford5k/jpg --truth gnd_roxford5k.pkl")]
pub struct Args {
    /// A folder of images, a gallery file or an export
    #[arg(required_unless_present = "rankings")]
    gallery: Option<PathBuf>,
    /// The folder of queries; with --truth, the gallery's by default
    #[arg(required_unless_present = "truth")]
    query_dir: Option<PathBuf>,
    /// Writes a page that works offline, with each query's results and their matches, to DIR/index.html
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
    /// Copies each query's top 20 into a folder under DIR
    #[arg(long, value_name = "DIR")]
    top_dir: Option<PathBuf>,
    /// Also finds the lowest threshold that gives at most so many false alarms a query
    #[arg(long, value_name = "RATE", value_parser = rate)]
    false_alarms: Option<f64>,
    /// The ground truth of the revisited protocol: its pickle, or JSON with the same keys
    #[arg(long, value_name = "FILE", conflicts_with_all = ["report", "top_dir", "false_alarms"])]
    truth: Option<PathBuf>,
    /// Judges your own rankings by --truth: JSON with, for each query, indices into imlist, best first
    #[arg(long, value_name = "FILE", requires = "truth", conflicts_with = "gallery")]
    rankings: Option<PathBuf>,
}

fn rate(text: &str) -> Result<f64> {
    let rate: f64 = text.parse()?;
    ensure!(rate >= 0.0 && rate.is_finite(), "it must be 0 or more");
    Ok(rate)
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    match (&args.truth, &args.gallery, &args.query_dir) {
        (Some(truth), ..) => revisited::run(settings, output, truth, args),
        (None, Some(gallery), Some(queries)) => classes::run(settings, output, [gallery, queries], args),
        _ => unreachable!("clap requires both folders"),
    }
}
