//! Examples from look-alike cereal packs: rendered photos of each against the pictures of all. The set's own shelf photos are
//! only judged.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use hz_rerank::Features;
use image::RgbImage;
use rayon::prelude::*;
use serde::Deserialize;

use crate::engines::{Engines, extract, extract_rendered};
use crate::sets::{FOLDS, classes};
use crate::train::Example;

const PHOTOS_PER_PACK: usize = 24;
/// What each different pair, and each same pair, counts for in the loss.
const WEIGHTS: [f32; 2] = [3.0, 1.0];

/// A pack's fold is its index modulo the number of folds.
pub struct Packs {
    paths: Vec<PathBuf>,
    pub features: Vec<Arc<Features>>,
    /// Each shelf photo whose products are all listed, and whether each pack is on it.
    pub shelves: Vec<(PathBuf, Vec<bool>)>,
}

#[derive(Deserialize)]
struct Listed {
    counts: HashMap<String, u32>,
    complete: bool,
}

impl Packs {
    pub fn new(folder: &Path, engines: &Engines) -> Result<Self> {
        let paths = classes(&folder.join("products"))?.0;
        let truth: HashMap<PathBuf, Listed> =
            serde_json::from_slice(&std::fs::read(folder.join("truth.json"))?)?;
        let shelves = truth.into_iter().filter(|(_, listed)| listed.complete).map(|(photo, listed)| {
            let is_there = |path: &PathBuf| {
                path.file_stem().is_some_and(|name| listed.counts.contains_key(&*name.to_string_lossy()))
            };
            (folder.join(photo), paths.iter().map(is_there).collect())
        });
        Ok(Self { shelves: shelves.collect(), features: extract(&engines.builtin, &paths, None)?, paths })
    }

    /// `material` has each fold's backdrops.
    pub fn examples(&self, material: &[Vec<RgbImage>], engines: &Engines) -> Result<Vec<Example>> {
        let of_photo = |seed: usize| {
            let pack = seed / PHOTOS_PER_PACK;
            let photo = hz_scenes::photo_before(
                &image::open(&self.paths[pack])?.into_rgb8(),
                seed as u64,
                &material[pack % FOLDS],
            );
            let photo = extract_rendered(&engines.builtin, &photo.into(), 85)?;
            let examples = self.features.iter().enumerate().filter_map(|(other, features)| {
                let (is_same, held_out) = (other == pack, 1 << (pack % FOLDS) | 1 << (other % FOLDS));
                Example::new(
                    engines.observer.observe(&photo, features),
                    is_same,
                    WEIGHTS[usize::from(is_same)],
                    held_out,
                )
            });
            Ok(examples.collect())
        };
        let examples: Vec<Vec<_>> =
            (0..self.paths.len() * PHOTOS_PER_PACK).into_par_iter().map(of_photo).collect::<Result<_>>()?;
        Ok(examples.into_iter().flatten().collect())
    }
}
