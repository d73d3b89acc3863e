//! The public sets, with what is right for each query and the folds that hold classes and places out.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

pub const FOLDS: usize = 4;
/// A path or a list of brands is cut into so many stretches, which go to the folds in turn.
const STRETCHES: usize = 3 * FOLDS;

#[derive(Deserialize)]
pub struct Set {
    pub gallery: Vec<PathBuf>,
    #[serde(rename = "query")]
    pub queries: Vec<PathBuf>,
    /// For each query, the gallery images that are right, and the near misses that are neither right nor wrong.
    pub positives: Vec<Vec<usize>>,
    pub ignore: Vec<Vec<usize>>,
    /// Each query's fold.
    #[serde(skip)]
    pub folds: Vec<usize>,
}

impl Set {
    /// From two folders with a subfolder for each class. Sets with the same classes have the same folds.
    pub fn of_classes(gallery: &Path, queries: &Path) -> Result<Self> {
        let ((gallery, theirs), (queries, ours)) = (classes(gallery)?, classes(queries)?);
        let positives = |class: &usize| (0..gallery.len()).filter(|&index| theirs[index] == *class).collect();
        Ok(Self {
            positives: ours.iter().map(positives).collect(),
            ignore: vec![Vec::new(); queries.len()],
            folds: ours.iter().map(|class| class % FOLDS).collect(),
            gallery,
            queries,
        })
    }

    /// From a folder with a `truth.json`.
    pub fn of_truth(folder: &Path) -> Result<Self> {
        let path = folder.join("truth.json");
        let mut set: Self =
            serde_json::from_slice(&std::fs::read(&path).with_context(|| path.display().to_string())?)?;
        set.gallery.iter_mut().chain(&mut set.queries).for_each(|path| *path = folder.join(&path));
        let stretch = |(query, positives): (usize, &Vec<usize>)| {
            positives.first().map_or(query, |first| first * STRETCHES / set.gallery.len())
        };
        let folds = set.positives.iter().enumerate().map(|query| stretch(query) % FOLDS).collect();
        Ok(Self { folds, ..set })
    }

    /// Unrelated photos, half of them as the gallery.
    pub fn of_strangers(folder: &Path) -> Result<Self> {
        let mut gallery = children(folder)?;
        let queries = gallery.split_off(gallery.len() / 2);
        let none = vec![Vec::new(); queries.len()];
        let folds = (0..queries.len()).map(|query| query % FOLDS).collect();
        Ok(Self { gallery, queries, positives: none.clone(), ignore: none, folds })
    }

    pub fn are_strangers(&self) -> bool {
        self.positives.iter().all(Vec::is_empty)
    }

    /// What is known of the queries, and of the gallery images.
    pub fn sides(&self) -> [Vec<Known>; 2] {
        let mut gallery = vec![Known::default(); self.gallery.len()];
        for (query, (positives, ignore)) in self.positives.iter().zip(&self.ignore).enumerate() {
            for &index in positives {
                gallery[index].positives.push(query);
                gallery[index].held_out |= 1 << self.folds[query];
            }
            ignore.iter().for_each(|&index| gallery[index].ignore.push(query));
        }
        let queries = (0..self.queries.len()).map(|query| Known {
            positives: self.positives[query].clone(),
            ignore: self.ignore[query].clone(),
            held_out: self.positives[query]
                .iter()
                .fold(1 << self.folds[query], |bits, &index| bits | gallery[index].held_out),
        });
        [queries.collect(), gallery]
    }
}

/// One image of a set.
#[derive(Clone, Default)]
pub struct Known {
    /// Indices on the other side.
    pub positives: Vec<usize>,
    pub ignore: Vec<usize>,
    /// A bit for each fold whose decision must not learn from it. A fold holds out its queries, their positives, and other
    /// queries that share one of those.
    pub held_out: u8,
}

impl Known {
    /// Whether an image of the other side shows the same; `None` for a near miss.
    pub fn is_same_as(&self, index: usize) -> Option<bool> {
        (!self.ignore.contains(&index)).then(|| self.positives.contains(&index))
    }

    /// Whether an image of its own side does, as far as their positives tell.
    pub fn is_same_as_peer(&self, peer: &Self) -> Option<bool> {
        let is_near =
            self.positives.iter().chain(&self.ignore).any(|&index| peer.is_same_as(index) != Some(false));
        let is_same = self.positives == peer.positives;
        (!self.positives.is_empty() && !peer.positives.is_empty() && (is_same || !is_near)).then_some(is_same)
    }
}

pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().with_context(|| folder.display().to_string())?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// The files in a folder's subfolders, and the number of each one's subfolder.
pub fn classes(folder: &Path) -> Result<(Vec<PathBuf>, Vec<usize>)> {
    let mut files = Vec::new();
    for (class, folder) in children(folder)?.iter().enumerate() {
        files.extend(children(folder)?.into_iter().map(|file| (file, class)));
    }
    Ok(files.into_iter().unzip())
}
