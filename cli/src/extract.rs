//! `hz extract`: writes the features of images to files.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hz_rerank::Entry;
use hz_rerank::image::Role;
use serde::Serialize;

use crate::output::{Failure, Name, Output, SomeFailed};
use crate::settings::Settings;
use crate::{folders, galleries, progress};

/// Writes the features of images to files, which every command takes in place of the images
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hz extract photo.jpg --out photo.features\n  hz extract photos/ --out features/ --like photos.hz"
)]
pub struct Args {
    /// Images, and folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// The file for one image; otherwise a folder, which gets the images' folders too
    #[arg(long, short, value_name = "PATH")]
    out: PathBuf,
    /// Writes DELF's .delg_local and .delg_global files into the folder; for profile delg
    #[arg(long)]
    delf: bool,
    /// Extracts with the settings and codebook of this gallery
    #[arg(long, value_name = "GALLERY")]
    like: Option<PathBuf>,
    /// For a regional aggregation: JSON with, under each image's path, a list of boxes [x1, y1, x2, y2] in pixels, or what
    /// `hz clean --json` prints. An image that it does not name has none
    #[arg(long, value_name = "FILE")]
    boxes: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    written: Vec<Written>,
    failed: Vec<Failure>,
}

#[derive(Serialize)]
struct Written {
    image: Name,
    file: Name,
    features: usize,
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    let engine = match &args.like {
        Some(gallery) => settings.gallery(gallery, false)?.engine().clone(),
        None => settings.engine()?.into(),
    };
    let (images, mut failed) = folders::walk(&args.paths)?;
    let files = targets(args, &images)?;
    let bar = progress::bar("extracting", images.len());
    let mut written = Vec::new();
    let boxes = args.boxes.as_deref().map(|path| read_boxes(path).context("--boxes")).transpose()?;
    let is_named =
        |all: &HashMap<_, _>| images.iter().any(|image| all.contains_key(&folders::absolute(image)));
    ensure!(boxes.as_ref().is_none_or(is_named), "--boxes names none of these images");
    let size = galleries::batch_size(engine.config().threads);
    for (images, files) in images.chunks(size).zip(files.chunks(size)) {
        for (index, features) in
            galleries::readable(&engine, images, Role::Gallery, &mut failed, || bar.inc(1))?
        {
            let own = boxes
                .as_ref()
                .map(|all| all.get(&folders::absolute(&images[index])).map_or(&[][..], Vec::as_slice));
            let features = match own {
                Some(own) => engine
                    .toolbox()
                    .extract_regions(&Entry::Features(features), own)
                    .with_context(|| Name::of(&images[index]))?,
                None => features,
            };
            let (image, file) = (&images[index], &files[index]);
            let folder = file.parent().unwrap_or(Path::new(""));
            std::fs::create_dir_all(folder).with_context(|| Name::of(folder))?;
            match hz_rerank::save(&features, file) {
                Ok(()) => written.push(Written {
                    image: Name::of(image),
                    file: Name::of(file),
                    features: features.len(),
                }),
                Err(error) => failed.push(Failure::new(image, error)),
            }
        }
    }
    drop(bar);
    let count = written.len();
    let features = written.iter().map(|file| file.features).sum::<usize>();
    let report = Report { written, failed };
    output.print(
        &report,
        format_args!("{count} written to {}, with {features} features", Name::of(&args.out)),
    )?;
    SomeFailed::conclude(count, &report.failed)
}

fn read_boxes(path: &Path) -> Result<HashMap<PathBuf, Vec<[f32; 4]>>> {
    let mut given: serde_json::Value = crate::json::read(path)?;
    // What `hz clean --json` prints has one box for each image.
    let given: HashMap<PathBuf, Vec<[f32; 4]>> = match given.get_mut("boxes").map(serde_json::Value::take) {
        Some(cleaned) => serde_json::from_value::<HashMap<_, _>>(cleaned)?
            .into_iter()
            .map(|(image, own)| (image, vec![own]))
            .collect(),
        None => serde_json::from_value(given)?,
    };
    Ok(given.into_iter().map(|(image, boxes)| (folders::absolute(&image), boxes)).collect())
}

/// The file of each image.
fn targets(args: &Args, images: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let names_folder =
        args.delf || args.out.is_dir() || args.out.to_string_lossy().ends_with(std::path::is_separator);
    if !names_folder && args.paths == images && images.len() == 1 {
        return Ok(vec![args.out.clone()]);
    }
    let mut taken = HashSet::new();
    let target = |image: &PathBuf| {
        let below =
            args.paths.iter().filter(|&root| root != image).find_map(|root| image.strip_prefix(root).ok());
        let file = args.out.join(below.unwrap_or(image.file_name().unwrap_or_default().as_ref()));
        let file =
            if args.delf { file.with_extension("delg_local") } else { file.with_added_extension("features") };
        ensure!(
            taken.insert(file.clone()),
            "two images would both be written to {}; name a folder that holds both",
            Name::of(&file)
        );
        Ok(file)
    };
    images.iter().map(target).collect()
}
