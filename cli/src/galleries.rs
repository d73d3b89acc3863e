//! A gallery of files: each has its path as its id, and the name of its folder as its label.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use hz_rerank::image::Role;
use hz_rerank::{Bytes, Engine, Enrolled, Entry, Features, Gallery};
use serde::Serialize;

use crate::labels::{self, Label};
use crate::output::{Failure, Name};
use crate::settings::Settings;
use crate::{folders, progress};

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

/// What `job` answers for each query that can be read; the others join `failed`.
pub fn ask<T>(
    gallery: &Gallery,
    paths: &[PathBuf],
    failed: &mut Vec<Failure>,
    job: impl Fn(&[Entry]) -> hz_rerank::Result<Vec<T>>,
) -> Result<Vec<(Name, T)>> {
    let bar = progress::bar("searching", paths.len());
    let mut answers = Vec::new();
    for paths in paths.chunks(batch_size(gallery.engine().config().threads)) {
        let (places, features): (Vec<_>, Vec<_>) =
            readable(gallery.engine(), paths, Role::Query, failed, || bar.inc(1))?.into_iter().unzip();
        let found = job(&features.into_iter().map(Entry::Features).collect::<Vec<_>>())?;
        answers.extend(places.into_iter().map(|place| Name::of(&paths[place])).zip(found));
    }
    Ok(answers)
}

/// The index and the features of each file that can be read; the others join `failed`.
pub fn readable(
    engine: &Engine,
    paths: &[PathBuf],
    role: Role,
    failed: &mut Vec<Failure>,
    progress: impl Fn() + Sync,
) -> Result<Vec<(usize, Arc<Features>)>> {
    let mut read = Vec::new();
    for (index, result) in
        engine.extract_each(&folders::entries(paths), role, progress)?.into_iter().enumerate()
    {
        match result {
            Ok(features) => read.push((index, features)),
            Err(error) => failed.push(Failure::new(&paths[index], error)),
        }
    }
    Ok(read)
}

/// `data_of` gives an image's data, or `None` to keep what it has.
pub fn enroll(
    gallery: &Gallery,
    paths: &[PathBuf],
    labels: Vec<Label>,
    data_of: impl Fn(&Path) -> Result<Option<Bytes>>,
) -> Result<Tally> {
    let bar = progress::bar("enrolling", paths.len());
    let mut tally = Tally::default();
    let items = labels::items(paths, labels);
    let size = batch_size(gallery.engine().config().threads);
    for (paths, items) in paths.chunks(size).zip(items.chunks(size)) {
        let (mut taken, mut batch, mut data) = (Vec::new(), Vec::new(), Vec::new());
        for (path, item) in paths.iter().zip(items) {
            match data_of(path) {
                Ok(own) => {
                    taken.push(path);
                    batch.push((item.clone(), Entry::Path(path)));
                    data.push(own);
                }
                Err(error) => tally.failed.push(Failure::new(path, format_args!("{error:#}"))),
            }
        }
        for (path, outcome) in taken.into_iter().zip(gallery.enroll_with_data(&batch, &data, || bar.inc(1))?)
        {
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

/// A gallery file, or a folder whose images are listed and not yet enrolled.
pub struct Source {
    pub gallery: Gallery,
    /// Empty for a gallery file.
    pub images: Vec<PathBuf>,
    root: PathBuf,
    unlisted: Vec<Failure>,
}

impl Source {
    pub fn new(settings: &Settings, path: &Path) -> Result<Self> {
        let (gallery, (images, unlisted)) = match path.is_dir() {
            true => (Gallery::new(settings.engine()?.into())?, folders::walk(&[path.into()])?),
            false => (settings.gallery(path, false)?, Default::default()),
        };
        Ok(Self { gallery, images, root: path.into(), unlisted })
    }

    /// The gallery with those images in it, and the files that were left out.
    pub fn enroll(self) -> Result<(Gallery, Vec<Failure>)> {
        let Self { gallery, images, root, mut unlisted } = self;
        unlisted.extend(enroll(&gallery, &images, labels::of(&[root], &images), |_| Ok(None))?.failed);
        Ok((gallery, unlisted))
    }
}

/// A gallery file, or one in memory of a folder's images, with the files that were left out.
pub fn open(settings: &Settings, path: &Path) -> Result<(Gallery, Vec<Failure>)> {
    Source::new(settings, path)?.enroll()
}
