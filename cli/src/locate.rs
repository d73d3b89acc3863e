//! `hz locate`: every object in a photo.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use hz_rerank::objects::{Located, Object};
use hz_rerank::{Entry, Gallery, NewFile, Outline, draw};
use serde::Serialize;

use crate::output::{Answers, Failure, Identity, Name, Output, SomeFailed, matrix};
use crate::settings::Settings;
use crate::{folders, galleries, picture, progress};

/// Finds every instance of every gallery image in photos, with one winner for each place
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hz locate products/ shelf.jpg --draw found.png\n  hz locate products.hz shelves/ --json"
)]
pub struct Args {
    /// A gallery file, an export, or a folder of images
    gallery: PathBuf,
    /// Images, features files, and folders of them
    #[arg(required = true)]
    queries: Vec<PathBuf>,
    /// Writes a PNG picture of the one query, with each object's outline and name
    #[arg(long, value_name = "FILE")]
    draw: Option<PathBuf>,
}

#[derive(Serialize)]
struct Answer {
    query: Name,
    objects: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    entry: Identity,
    similarity: f32,
    inliers: usize,
    outline: Outline,
    /// From the query's pixels to the entry's, by rows.
    transform: [[f64; 3]; 3],
}

impl Row {
    pub fn of(&Object { ref item, ref data, similarity, inliers, transform, outline, .. }: &Object) -> Self {
        Self { entry: Identity::new(item, data), similarity, inliers, outline, transform: matrix(transform) }
    }
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    let (paths, mut failed) = folders::walk(&args.queries)?;
    ensure!(args.draw.is_none() || paths.len() == 1, "--draw takes one query, and there are {}", paths.len());
    let mut file = args.draw.as_ref().map(|path| picture::file(path, &[&paths[0]])).transpose()?;
    let (gallery, left_out) = galleries::open(settings, &args.gallery)?;
    let (bar, mut queries) = (progress::bar("locating", paths.len()), Vec::new());
    for path in bar.wrap_iter(paths.iter()) {
        match gallery.locate(&Entry::Path(path), false) {
            Ok(Located { objects, .. }) => {
                file.take().map_or(Ok(()), |file| write_picture(file, &gallery, path, &objects))?;
                queries
                    .push(Answer { query: Name::of(path), objects: objects.iter().map(Row::of).collect() });
            }
            Err(error) if error.is_general() => return Err(error.into()),
            Err(error) => failed.push(Failure::new(path, error)),
        }
    }
    failed.extend(left_out);
    let (report, mut text) = (Answers { queries, failed }, String::new());
    for Answer { query, objects } in &report.queries {
        writeln!(text, "{query}: {} object{}", objects.len(), if objects.len() == 1 { "" } else { "s" })?;
        for Row { entry, similarity, outline, .. } in objects {
            let [x, y] = [0, 1].map(|axis| outline.0.iter().map(|corner| corner[axis] / 4.0).sum::<f32>());
            writeln!(text, "  {similarity:.3} at {x:5.0}, {y:5.0}  {entry}")?;
        }
    }
    output.print(&report, text)?;
    SomeFailed::conclude(report.queries.len(), &report.failed)
}

/// An object is named by its label or, where labels tell no entries apart, by its file.
fn write_picture(file: NewFile, gallery: &Gallery, photo: &Path, objects: &[Object]) -> Result<()> {
    let has_classes = gallery.items()?.iter().map(|item| &item.label).collect::<HashSet<_>>().len() > 1;
    let name = |Object { item, .. }: &Object| match item.label.as_ref().filter(|_| has_classes) {
        Some(label) => Name::new(label),
        None => Name::of(folders::path_of(&item.id).file_stem().unwrap_or_default().as_ref()),
    };
    let named: Vec<_> = objects.iter().map(|object| (object, name(object).to_string())).collect();
    Ok(file.commit(&draw::to_png(&gallery.engine().draw_objects(&Entry::Path(photo), &named)?)?)?)
}
