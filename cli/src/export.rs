//! `hz export`: a gallery as one flat image.

use std::path::PathBuf;

use anyhow::Result;
use hz_rerank::Exported;

use crate::output::{Name, Output};
use crate::progress;
use crate::settings::Settings;

/// Writes a gallery as one flat, checksummed image, which firmware searches in place with hz_gallery_load
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hz enroll small.hz photos/ --set profile=compact\n  hz export small.hz camera.bin"
)]
pub struct Args {
    /// The gallery file
    file: PathBuf,
    /// The file to write
    out: PathBuf,
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    let gallery = settings.gallery(&args.file, false)?;
    let bar = progress::bar("writing KB", 0);
    let Exported { entries: count, bytes } = gallery.export(&args.out, |done, all| {
        bar.set_length(all >> 10);
        bar.set_position(done >> 10);
    })?;
    drop(bar);
    let file = Name::of(&args.out);
    output.print(
        &serde_json::json!({ "file": file, "count": count, "bytes": bytes }),
        format_args!("wrote {file}: {count} entries in {bytes} bytes"),
    )
}
