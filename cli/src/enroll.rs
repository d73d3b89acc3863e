//! `hz enroll`: adds images to a gallery file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hz_rerank::Bytes;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::galleries::{self, Tally};
use crate::output::{Output, SomeFailed};
use crate::settings::Settings;
use crate::{folders, json, labels};

/// Adds images to a gallery file, which is made if there is none
///
/// An image's id is its absolute path, which follows the gallery file when both are moved together. Unchanged
/// images are skipped and changed ones replaced, so the same command also resumes an interrupted run. Unreadable
/// files are listed, and make the exit status 3.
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
    /// JSON to keep with each of these images, which comes back with its hits; '' removes it
    #[arg(long, value_name = "JSON", value_parser = data_in)]
    data: Option<Bytes>,
    /// Takes each image's data from the file beside it: a.jpg.json or a.json for a.jpg
    #[arg(long, conflicts_with = "data")]
    sidecars: bool,
}

fn data_in(text: &str) -> serde_json::Result<Bytes> {
    match text {
        "" => Ok(Bytes::new()),
        _ => Ok(serde_json::from_str::<&RawValue>(text)?.get().to_owned().into()),
    }
}

fn sidecar_of(image: &Path) -> Result<Option<Bytes>> {
    let found = [image.with_added_extension("json"), image.with_extension("json")]
        .into_iter()
        .find(|path| path.is_file());
    found.map(|path| Ok(json::read::<Box<RawValue>>(&path)?.get().to_owned().into())).transpose()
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
    gallery.anchor()?;
    let labels = match &args.label {
        Some(label) => vec![Some(label.as_encoded_bytes().to_vec()); images.len()],
        None => labels::of(&roots, &images),
    };
    let data_of = |image: &Path| if args.sidecars { sidecar_of(image) } else { Ok(args.data.clone()) };
    let mut tally = galleries::enroll(&gallery, &images, labels, data_of)?;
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
