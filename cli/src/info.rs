//! `hz info`: what a file holds.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hz_rerank::toolbox::head::{Description, Head};
use hz_rerank::{Config, Engine, Entry, Features, FileKind, Gallery, printable};
use serde::Serialize;

use crate::output::{Name, Output};
use crate::settings::Settings;

/// Describes a gallery file, an export, a codebook, a head, or the features of an image or a features file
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
    picture: bool,
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    let (path, name) = (&args.file, || Name::of(&args.file));
    match FileKind::of(path).with_context(name)? {
        FileKind::Gallery | FileKind::Export => of_gallery(&settings.gallery(path, false)?, output, args),
        FileKind::Codebook => of_codebook(output, path),
        FileKind::Head => of_head(output, path).with_context(name),
        kind @ (FileKind::Checkpoint | FileKind::DelfGlobal) => {
            output.print(&serde_json::json!({ "kind": kind.to_string() }), kind)
        }
        _ => of_features(settings, output, path),
    }
}

fn of_codebook(output: Output, path: &Path) -> Result<()> {
    let kind = FileKind::Codebook;
    let config = Config { codebook: Some(path.into()), ..Config::default() };
    let holds = Engine::new(config)?.describe_codebook();
    let bytes = path.metadata()?.len();
    let report = serde_json::json!({ "kind": kind.to_string(), "holds": holds, "bytes": bytes });
    output.print(&report, format_args!("{kind} of {:.1} MB: {holds}", bytes as f64 / 1e6))
}

fn of_head(output: Output, path: &Path) -> Result<()> {
    let Description { threshold, architecture, config, .. } =
        Head::from_bytes(&std::fs::read(path)?)?.description;
    let report = serde_json::json!({ "kind": FileKind::Head.to_string(), "architecture": architecture, "line": threshold, "config": config });
    let kind = report["architecture"]["kind"].as_str().unwrap_or_default();
    let (dimensions, config) = (architecture.dimensions, config.to_string());
    let config = config.lines().map(printable).collect::<Vec<_>>().join("\n");
    output.print(&report, format_args!("a head of the kind {kind}, of {dimensions} dimensions, which agrees from a cosine of {threshold:.3}\n\n{config}"))
}

fn of_gallery(gallery: &Gallery, output: Output, args: &Args) -> Result<()> {
    let items = gallery.items()?;
    let bytes = args.file.metadata()?.len();
    let count = items.len();
    let labels = items.iter().flat_map(|item| &item.label).collect::<HashSet<_>>().len();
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
    let config = gallery.engine().config();
    let profile = report.settings["profile"].as_str().unwrap_or_default();
    let mut text =
        format!("entries   {count}, with {labels} labels\nsize      {:.1} MB\n", bytes as f64 / 1e6);
    writeln!(text, "profile   {profile}, {} features for an ordinary image", config.extract.max_features)?;
    for Listed { id, label } in report.entries.iter().flatten() {
        writeln!(text, "{}\t{id}", label.clone().unwrap_or_default())?;
    }
    output.print(&report, text)
}

fn of_features(settings: &Settings, output: Output, path: &Path) -> Result<()> {
    let found = match FileKind::of(path)? {
        // It may have been made under any configuration.
        FileKind::Features => {
            Features::from_bytes(&std::fs::read(path)?).with_context(|| Name::of(path))?.into()
        }
        _ => settings.engine()?.extract(&Entry::Path(path))?,
    };
    let (features, descriptors, width, height) =
        (found.len(), found.description(), found.extent().width, found.extent().height);
    let picture = found.has_picture();
    let with = if picture { "with" } else { "without" };
    let text = format!("{features} {descriptors}, over {width:.0} × {height:.0} pixels, {with} a picture");
    output.print(&OfFeatures { features, descriptors, width, height, picture }, text)
}
