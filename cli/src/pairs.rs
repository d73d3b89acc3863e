//! `hz pairs`: the verified pairs within a collection.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hz_rerank::Pairing;
use hz_rerank::objects::{ImagePair, PairKind};
use serde::Serialize;

use crate::output::{Failure, Name, Output, SomeFailed};
use crate::settings::Settings;
use crate::{folders, galleries, progress};

/// Finds the identical files, copies, crops and other views within a collection, and groups them
///
/// It needs no labels, and changes no file.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hz pairs photos/\n  hz pairs images/ --set verify.same=part --list > pairs.txt"
)]
pub struct Args {
    /// A folder of images, a gallery file or an export
    gallery: PathBuf,
    /// Also finds mirrored copies, in twice the time
    #[arg(long)]
    mirrored: bool,
    /// Prints two names on each line, as COLMAP and hloc read them
    #[arg(long, conflicts_with_all = ["json", "mirrored"])]
    list: bool,
    /// The folder that those names are relative to; by default the one given, or that which holds all of a gallery's images
    #[arg(long, value_name = "FOLDER", requires = "list")]
    root: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    images: usize,
    pairs: Vec<Row>,
    groups: Vec<Vec<Name>>,
    failed: Vec<Failure>,
}

#[derive(Serialize)]
struct Row {
    a: Name,
    b: Name,
    similarity: f32,
    kind: PairKind,
    mirrored: bool,
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    let (gallery, failed) = galleries::open(settings, &args.gallery)?;
    let bar = progress::bar("verifying", gallery.count()?);
    let mut pairing = gallery.pairs(args.mirrored, || bar.inc(1))?;
    drop(bar);
    drop_aliases(&mut pairing);
    if args.list {
        std::io::stdout().write_all(&list(&pairing, args)?)?;
        return SomeFailed::check(&failed);
    }
    let name = |&entry: &usize| Name::new(&pairing.items[entry].id);
    let row = |&ImagePair { entries: [a, b], similarity, kind, is_mirrored }| Row {
        a: name(&a),
        b: name(&b),
        similarity,
        kind,
        mirrored: is_mirrored,
    };
    let groups = pairing.groups.iter().map(|group| group.iter().map(name).collect()).collect();
    let report = Report {
        images: pairing.items.len(),
        pairs: pairing.pairs.iter().map(row).collect(),
        groups,
        failed,
    };
    let mut text = String::new();
    for Row { a, b, similarity, kind, mirrored } in &report.pairs {
        let kind = format!("{kind:?}").to_lowercase();
        writeln!(text, "{similarity:.3}  {kind:9}  {a}  {b}{}", if *mirrored { "  (mirrored)" } else { "" })?;
    }
    let [identical, copies, crops, views] =
        [PairKind::Identical, PairKind::Copy, PairKind::Crop, PairKind::View]
            .map(|kind| report.pairs.iter().filter(|pair| pair.kind == kind).count());
    let (images, groups) = (report.images, report.groups.len());
    write!(
        text,
        "images: {images}; identical pairs: {identical}; copies: {copies}; crops: {crops}; other views: {views}; groups, which --json lists: {groups}"
    )?;
    output.print(&report, text)?;
    SomeFailed::check(&report.failed)
}

/// Leaves out the ids that are only further names of a file.
fn drop_aliases(Pairing { items, pairs, groups }: &mut Pairing) {
    let identical = pairs.iter().filter(|pair| pair.kind == PairKind::Identical);
    let alias = |pair: &ImagePair| {
        Some(pair.entries[folders::alias_among(pair.entries.map(|entry| &items[entry].id[..]))?])
    };
    let aliases: HashSet<_> = identical.filter_map(alias).collect();
    pairs.retain(|pair| !pair.entries.iter().any(|entry| aliases.contains(entry)));
    groups.iter_mut().for_each(|group| group.retain(|entry| !aliases.contains(entry)));
    groups.retain(|group| group.len() > 1);
}

fn list(Pairing { items, pairs, .. }: &Pairing, args: &Args) -> Result<Vec<u8>> {
    let paths: Vec<_> = items.iter().map(|item| folders::absolute(&folders::path_of(&item.id))).collect();
    let given = args
        .root
        .as_ref()
        .or(args.gallery.is_dir().then_some(&args.gallery))
        .map(|root| folders::absolute(root));
    let common = || {
        paths.first()?.ancestors().skip(1).find(|folder| paths.iter().all(|path| path.starts_with(folder)))
    };
    let root = given.as_deref().or_else(common).unwrap_or(Path::new(""));
    let mut text = Vec::new();
    for (entry, end) in pairs.iter().flat_map(|pair| pair.entries.into_iter().zip(*b" \n")) {
        let path = &paths[entry];
        let name = path
            .strip_prefix(root)
            .ok()
            .with_context(|| format!("{} is not in {}", Name::of(path), Name::of(root)))?;
        let bytes = name.as_os_str().as_encoded_bytes();
        ensure!(
            !bytes.starts_with(b"#")
                && !String::from_utf8_lossy(bytes)
                    .contains(|letter: char| letter.is_whitespace() || letter.is_control()),
            "{}: the list cannot hold a name that has white space or begins with #; rename it, or use --json",
            Name::of(name)
        );
        text.extend(bytes.iter().chain([&end]));
    }
    Ok(text)
}
