//! `hz clean`: finds the images that do not belong to their class.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use crate::output::{Failure, Name, Output, SomeFailed};
use crate::settings::Settings;
use crate::{folders, galleries, progress};

/// Reports images that do not belong to their class, copies across classes, and each object's box
///
/// An image's class is the name of its folder, or its label in a gallery file. An outlier is outside the largest
/// group of its class that verified pairs connect. Nothing is changed or deleted.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  hz clean photos/\n  hz clean photos/ --json > cleaned.json")]
pub struct Args {
    /// A folder with a folder for each class, a gallery file or an export
    gallery: PathBuf,
}

#[derive(Default, Serialize)]
struct Report {
    images: usize,
    classes: usize,
    /// Without them, the outliers are those of all images as one class.
    has_classes: bool,
    outliers: Vec<Name>,
    duplicates: Vec<[Name; 2]>,
    /// Classes of several images, no two of which are verified.
    unconnected: Vec<Name>,
    /// x1, y1, x2, y2 in each image's pixels.
    boxes: BTreeMap<Name, [f32; 4]>,
    failed: Vec<Failure>,
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    let (gallery, failed) = galleries::open(settings, &args.gallery)?;
    let bar = progress::bar("verifying", gallery.count()?);
    let all = gallery.assess(|| bar.inc(1))?;
    drop(bar);
    let name = |place: usize| Name::new(&all[place].0.id);
    let mut report = Report { images: all.len(), failed, ..Report::default() };
    let mut copies = BTreeSet::new();
    let mut classes = BTreeMap::new();
    for (place, (item, found)) in all.iter().enumerate() {
        report.outliers.extend(found.is_outlier.then(|| name(place)));
        report.boxes.extend(found.object.map(|object| (name(place), object.map(f32::round))));
        copies.extend(found.duplicates.iter().map(|&other| [place.min(other), place.max(other)]));
        let (count, is_connected): &mut (usize, bool) = classes.entry(item.label.as_deref()).or_default();
        (*count, *is_connected) = (*count + 1, *is_connected || found.object.is_some());
    }
    report.classes = classes.len();
    report.has_classes = classes.len() > 1;
    // A link that puts one file in two classes is worth a report. Without classes it is no second copy.
    copies.retain(|pair| {
        report.has_classes || folders::alias_among(pair.map(|place| &all[place].0.id[..])).is_none()
    });
    report.duplicates = copies.into_iter().map(|pair| pair.map(name)).collect();
    let unconnected = classes.into_iter().filter(|&(_, (count, is_connected))| count > 1 && !is_connected);
    report.unconnected = unconnected.filter_map(|(label, _)| label.map(Name::new)).collect();

    let Report { images, classes, outliers, duplicates, unconnected, boxes, .. } = &report;
    let mut text = String::new();
    outliers
        .iter()
        .filter(|_| report.has_classes)
        .try_for_each(|path| writeln!(text, "outlier      {path}"))?;
    duplicates.iter().try_for_each(|[first, second]| writeln!(text, "duplicate    {first}  {second}"))?;
    unconnected
        .iter()
        .try_for_each(|class| writeln!(text, "unconnected  {class}: no two of its images are verified"))?;
    let [outliers, duplicates, boxes] = [outliers.len(), duplicates.len(), boxes.len()];
    match report.has_classes {
        false => write!(
            text,
            "{images} images and no classes, which would be a folder or a label for each; duplicates: {duplicates}. `hz pairs` is for such a collection"
        )?,
        true => write!(
            text,
            "{images} images in {classes} classes: {outliers} outliers, {duplicates} duplicates across classes; --json has the boxes of {boxes}"
        )?,
    }
    output.print(&report, text)?;
    SomeFailed::check(&report.failed)
}
