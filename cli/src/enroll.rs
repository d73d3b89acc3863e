//! `hz enroll`: adds images to a gallery file.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use crate::galleries::{self, Tally};
use crate::output::{Output, SomeFailed};
use crate::settings::Settings;
use crate::{folders, labels};

/// Adds images to a gallery file, which is made if there is none
///
/// An image's id is its absolute path. Unchanged images are skipped and changed ones replaced, so the same
/// command also resumes an interrupted run. Unreadable files are listed, and make the exit status 3.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hz enroll photos.hz photos/ more/one.jpg\n  hz enroll small.hz photos/ --set profile=compact"
)]
pub struct Args {
    /// The gallery file
    file: PathBuf,
    /// Images, features files, and folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// The label of all these images, in place of the name of each one's folder
    #[arg(long)]
    label: Option<OsString>,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    tally: Tally,
    /// In the gallery, afterwards.
    count: usize,
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    anyhow::ensure!(!args.file.is_dir(), "{} is a folder; the gallery file comes first", args.file.display());
    let roots: Vec<_> = args.paths.iter().map(|path| folders::absolute(path)).collect();
    let (mut images, unlisted) = folders::walk(&roots)?;
    let own = folders::absolute(&args.file).into_os_string();
    // The gallery and its log may lie among the images.
    let is_own = |rest: &[u8]| [&b""[..], b"-wal", b"-shm", b"-journal"].contains(&rest);
    images.retain(|image| {
        !image.as_os_str().as_encoded_bytes().strip_prefix(own.as_encoded_bytes()).is_some_and(is_own)
    });
    if images.is_empty() {
        SomeFailed::check(&unlisted).map_err(|_| anyhow::anyhow!("there is nothing to enrol"))?;
    }
    let gallery = settings.gallery(&args.file, true)?;
    let labels = match &args.label {
        Some(label) => vec![Some(label.as_encoded_bytes().to_vec()); images.len()],
        None => labels::of(&roots, &images),
    };
    let mut tally = galleries::enroll(&gallery, &images, labels)?;
    tally.failed.extend(unlisted);
    let report = Report { tally, count: gallery.count()? };
    let Report { tally: Tally { added, replaced, unchanged, failed }, count } = &report;
    let text = format!(
        "{added} added, {replaced} replaced, {unchanged} unchanged, {} failed; {count} in the gallery",
        failed.len()
    );
    output.print(&report, text)?;
    SomeFailed::check(failed)
}
