//! DELF files on disk. They have no header, so their names tell what they are.

use std::path::{Path, PathBuf};

use super::files::{NewFile, OpenFile, load};
use crate::describe::Pca;
use crate::error::Result;
use crate::features::{Features, read_datum};

pub(super) fn is_delf(path: &Path) -> bool {
    let is_local = |extension: &std::ffi::OsStr| {
        ["delf", "delg_local"].iter().any(|ours| extension.eq_ignore_ascii_case(ours))
    };
    path.extension().is_some_and(is_local)
}

fn global_path(local: &Path) -> PathBuf {
    local.with_extension("delg_global")
}

/// The bytes of a local file, and of the global one beside it if there is one.
pub(super) fn read(path: &Path) -> Result<[Vec<u8>; 2]> {
    let (local, beside) = (OpenFile::new(path)?.read()?, global_path(path));
    let global =
        if beside.try_exists()? { OpenFile::new(&beside).and_then(OpenFile::read) } else { Ok(Vec::new()) };
    Ok([local, global.map_err(|error| error.about(beside.display()))?])
}

/// A PCA from DELF's `.datum` files; see [`Pca::from_delf`].
pub fn import_pca(
    mean: &Path,
    projection: &Path,
    variances: Option<&Path>,
    dimensions: Option<usize>,
) -> Result<Pca> {
    let (mean, projection) =
        (load("the mean", mean, read_datum)?, load("the projection", projection, read_datum)?);
    let variances = variances.map(|path| load("the variances", path, read_datum)).transpose()?;
    Pca::from_delf(mean, projection, variances, dimensions)
}

/// Writes features in the format that `path` names: DELF's for `.delf` and `.delg_local`, otherwise ours.
pub fn save(features: &Features, path: &Path) -> Result<()> {
    super::gallery::spare_gallery(path)?;
    if !is_delf(path) {
        return NewFile::new(path)?.commit(&features.to_bytes());
    }
    let ((local, global), file) = (features.to_delf()?, NewFile::new(path)?);
    if let Some(global) = global {
        NewFile::new(&global_path(path))?.commit(&global)?;
    }
    file.commit(&local)
}
