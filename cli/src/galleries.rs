//! A gallery of files: each has its path as its id, and the name of its folder as its label.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use hz_rerank::{Enrolled, Entry, Gallery, Item};
use serde::Serialize;

use crate::output::{Failure, Name};
use crate::settings::Settings;
use crate::{extract, folders, progress};

/// Images for each thread in one call: enough to keep all busy, few enough to lose little and keep memory level.
const IMAGES_PER_THREAD: usize = 32;

pub fn batch_size(threads: usize) -> usize {
    IMAGES_PER_THREAD * threads
}

#[derive(Default, Serialize)]
pub struct Tally {
    pub added: usize,
    pub replaced: usize,
    pub unchanged: usize,
    pub failed: Vec<Failure>,
}

pub fn item(path: &Path, label: Option<&[u8]>) -> Arc<Item> {
    let label = label.map(<[u8]>::to_vec).or_else(|| folders::class_of(path));
    Arc::new(Item { id: path.as_os_str().as_encoded_bytes().into(), label })
}

/// What `job` answers for each query that can be read; the others join `failed`.
pub fn ask<T>(
    gallery: &Gallery,
    paths: &[PathBuf],
    failed: &mut Vec<Failure>,
    job: impl Fn(&[Entry]) -> hz_rerank::Result<Vec<T>>,
) -> Result<Vec<(Name, T)>> {
    let (bar, mut answers) = (progress::bar("searching", paths.len()), Vec::new());
    for paths in paths.chunks(batch_size(gallery.engine().config().threads)) {
        let (places, features): (Vec<_>, Vec<_>) =
            extract::readable(gallery.engine(), paths, failed, || bar.inc(1))?.into_iter().unzip();
        let found = job(&features.into_iter().map(Entry::Features).collect::<Vec<_>>())?;
        answers.extend(places.into_iter().map(|place| Name::of(&paths[place])).zip(found));
    }
    Ok(answers)
}

/// `label` takes the place of the folders' names.
pub fn enroll(gallery: &Gallery, paths: &[PathBuf], label: Option<&[u8]>) -> Result<Tally> {
    let (bar, mut tally) = (progress::bar("enrolling", paths.len()), Tally::default());
    for paths in paths.chunks(batch_size(gallery.engine().config().threads)) {
        let batch: Vec<_> = paths.iter().map(|path| (item(path, label), Entry::Path(path))).collect();
        for (path, outcome) in paths.iter().zip(gallery.enroll(&batch, || bar.inc(1))?) {
            match outcome {
                Enrolled::Added => tally.added += 1,
                Enrolled::Replaced => tally.replaced += 1,
                Enrolled::Unchanged => tally.unchanged += 1,
                Enrolled::Unreadable(error) => tally.failed.push(Failure::new(path, error)),
            }
        }
    }
    Ok(tally)
}

/// A gallery file, or one in memory of those images of a folder that are `wanted`, with the files that were left out.
pub fn open(
    settings: &Settings,
    path: &Path,
    wanted: impl Fn(&Path) -> bool,
) -> Result<(Gallery, Vec<Failure>)> {
    if !path.is_dir() {
        return Ok((settings.gallery(path, false)?, Vec::new()));
    }
    let (gallery, (mut images, mut failed)) =
        (Gallery::new(settings.engine()?.into())?, folders::walk(&[path.into()])?);
    images.retain(|image| wanted(image));
    failed.extend(enroll(&gallery, &images, None)?.failed);
    Ok((gallery, failed))
}

/// The same, for figures that a missing image would change.
pub fn open_whole(settings: &Settings, path: &Path, wanted: impl Fn(&Path) -> bool) -> Result<Gallery> {
    let (gallery, failed) = open(settings, path, wanted)?;
    if let Some(Failure { path, error }) = failed.first() {
        bail!("gallery ({path}): {error}");
    }
    Ok(gallery)
}
