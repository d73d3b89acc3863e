//! `hz vacuum`: shrinks a gallery file.

use std::path::PathBuf;

use anyhow::Result;

use crate::output::Output;
use crate::settings::Settings;

/// Gives the space of removed entries back to the file system
///
/// It rewrites the gallery, and needs free space of twice the size that remains. Searches go on meanwhile.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hz remove photos.hz photos/old/\n  hz vacuum photos.hz")]
pub struct Args {
    /// The gallery file
    file: PathBuf,
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    let gallery = settings.gallery(&args.file, false)?;
    let before = args.file.metadata()?.len();
    gallery.vacuum()?;
    let bytes = args.file.metadata()?.len();
    output.print(
        &serde_json::json!({ "bytes": bytes, "bytes_before": before }),
        format_args!("{:.1} MB, from {:.1}", bytes as f64 / 1e6, before as f64 / 1e6),
    )
}
