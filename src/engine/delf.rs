//! DELF files on disk.

use std::path::{Path, PathBuf};

use super::kinds::{FileKind, is_delf};
use super::writer::{NewFile, check_replaceable};
use crate::error::Result;
use crate::features::{Features, read_datum};
use crate::index::Pca;
use crate::runtime::files::{OpenFile, load};

fn global_path(local: &Path) -> PathBuf {
    local.with_extension("delg_global")
}

/// The bytes of a local file, and of the global one beside it if there is one.
pub(super) fn read(path: &Path) -> Result<[Vec<u8>; 2]> {
    crate::error::unless_smallest!("read DELF files");
    let local = OpenFile::new(path)?.read()?;
    let beside = global_path(path);
    let global = if beside.try_exists()? {
        OpenFile::new(&beside).and_then(|file| file.read())
    } else {
        Ok(Vec::new())
    };
    Ok([local, global.map_err(|error| error.about(beside.display()))?])
}

/// A PCA from DELF's `.datum` files; see [`Pca::from_delf`].
pub fn import_pca(
    mean: &Path,
    projection: &Path,
    variances: Option<&Path>,
    dimensions: Option<usize>,
) -> Result<Pca> {
    let mean = load("the mean", mean, read_datum)?;
    let projection = load("the projection", projection, read_datum)?;
    let variances = variances.map(|path| load("the variances", path, read_datum)).transpose()?;
    Pca::from_delf(mean, projection, variances, dimensions)
}

/// Writes features in the format that `path` names: DELF's for `.delf` and `.delg_local`, otherwise ours.
pub fn save(features: &Features, path: &Path) -> Result<()> {
    let _claim = crate::runtime::memory::claim(3 * features.bytes(), "the file")?;
    if !is_delf(path) {
        return NewFile::new(path, FileKind::Features)?.commit(&features.to_bytes());
    }
    let (local, global) = features.to_delf()?;
    let beside = global_path(path);
    check_replaceable(&beside, FileKind::DelfGlobal)?;
    NewFile::new(path, FileKind::Delf)?.commit_with(|file| {
        file.write_all(&local)?;
        match global {
            Some(global) => NewFile::new(&beside, FileKind::DelfGlobal)?.commit(&global),
            // An older global descriptor would be read as that of these features.
            None if beside.exists() => Ok(std::fs::remove_file(&beside)?),
            None => Ok(()),
        }
    })
}
