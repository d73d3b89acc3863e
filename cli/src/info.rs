//! `hz info`: what a gallery or a features file holds.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hz_rerank::{Entry, ErrorKind, Gallery};
use serde::Serialize;

use crate::output::{Name, Output};
use crate::settings::Settings;

/// Describes a gallery file, an export, or the features of an image or a features file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hz info photos.hz --list")]
pub struct Args {
    /// The file to describe
    file: PathBuf,
    /// Also lists each entry's label and id
    #[arg(long)]
    list: bool,
}

#[derive(Serialize)]
struct OfGallery {
    count: usize,
    labels: usize,
    bytes: u64,
    settings: toml::Table,
    #[serde(skip_serializing_if = "Option::is_none")]
    entries: Option<Vec<Listed>>,
}

#[derive(Serialize)]
struct Listed {
    id: Name,
    label: Option<Name>,
}

#[derive(Serialize)]
struct OfFeatures {
    features: usize,
    descriptors: String,
    width: f32,
    height: f32,
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    match settings.gallery(&args.file, false) {
        Ok(gallery) => of_gallery(&gallery, output, args),
        Err(error)
            if error
                .downcast_ref::<hz_rerank::Error>()
                .is_some_and(|cause| cause.kind() == ErrorKind::Format) =>
        {
            of_features(settings, output, &args.file).map_err(|_| error)
        }
        Err(error) => Err(error),
    }
}

fn of_gallery(gallery: &Gallery, output: Output, args: &Args) -> Result<()> {
    let (items, bytes) = (gallery.items()?, args.file.metadata()?.len());
    let (count, labels) =
        (items.len(), items.iter().flat_map(|item| &item.label).collect::<HashSet<_>>().len());
    let listed = items
        .iter()
        .map(|item| Listed { id: Name::new(&item.id), label: item.label.as_deref().map(Name::new) });
    let report = OfGallery {
        count,
        labels,
        bytes,
        settings: gallery.settings().parse()?,
        entries: args.list.then(|| listed.collect()),
    };
    let (config, profile) =
        (gallery.engine().config(), report.settings["profile"].as_str().unwrap_or_default());
    let mut text =
        format!("entries   {count}, with {labels} labels\nsize      {:.1} MB\n", bytes as f64 / 1e6);
    writeln!(text, "profile   {profile}, at most {} features an image", config.extract.max_features)?;
    for Listed { id, label } in report.entries.iter().flatten() {
        writeln!(text, "{}\t{id}", label.clone().unwrap_or_default())?;
    }
    output.print(&report, text)
}

fn of_features(settings: &Settings, output: Output, path: &Path) -> Result<()> {
    let found = settings.engine()?.extract(&Entry::Path(path))?;
    let (features, descriptors, width, height) =
        (found.len(), found.description(), found.extent().width, found.extent().height);
    let text = format!("{features} {descriptors}, over {width:.0} × {height:.0} pixels");
    output.print(&OfFeatures { features, descriptors, width, height }, text)
}
