//! `hz remove`: takes entries out of a gallery file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hz_rerank::Item;
use serde::Serialize;

use crate::folders;
use crate::output::{Failure, Output, SomeFailed};
use crate::settings::Settings;

/// Takes entries out of a gallery file; the images themselves stay
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hz remove photos.hz photos/old/ photos/blurred.jpg\n  hz remove photos.hz --label mug"
)]
pub struct Args {
    /// The gallery file
    file: PathBuf,
    /// Ids, paths of images, or folders that held them; they need not exist any more
    #[arg(required_unless_present = "label")]
    ids: Vec<PathBuf>,
    /// Also removes every entry with this label
    #[arg(long)]
    label: Vec<OsString>,
}

#[derive(Serialize)]
struct Report {
    removed: usize,
    failed: Vec<Failure>,
    /// In the gallery, afterwards.
    count: usize,
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    let gallery = settings.gallery(&args.file, false)?;
    let mut items = gallery.items()?;
    items.sort_unstable_by(|a, b| a.id.cmp(&b.id));
    // In this order, the ids that begin alike lie together.
    let beginning = |start: &[u8]| {
        let rest = &items[items.partition_point(|item| &item.id[..] < start)..];
        &rest[..rest.partition_point(|item| item.id.starts_with(start))]
    };
    let (mut ids, mut failed) = (Vec::new(), Vec::new());
    let mut take = |name: &Path, found: Vec<&Item>| {
        failed.extend(
            found.is_empty().then(|| Failure::new(name, "not in the gallery; a label is named by --label")),
        );
        ids.extend(found.into_iter().map(|item| item.id.clone()));
    };
    for given in &args.ids {
        let id = given.as_os_str().as_encoded_bytes();
        let path = folders::absolute(given);
        let below = beginning(path.as_os_str().as_encoded_bytes())
            .iter()
            .filter(|item| folders::path_of(&item.id).starts_with(&path));
        let exact = beginning(id).first().filter(|item| item.id == id);
        take(given, exact.map_or_else(|| below.map(AsRef::as_ref).collect(), |item| vec![item.as_ref()]));
    }
    for label in &args.label {
        let labelled = items.iter().filter(|item| item.label.as_deref() == Some(label.as_encoded_bytes()));
        take(label.as_ref(), labelled.map(AsRef::as_ref).collect());
    }
    let removed = gallery.remove(&ids.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    let report = Report { removed, failed, count: gallery.count()? };
    output.print(&report, format_args!("{removed} removed; {} in the gallery", report.count))?;
    SomeFailed::check(&report.failed)
}
