//! Ids that are paths follow a gallery file which has moved together with its images. The file notes its *home*, the folder that
//! it was in, and an id moves if its image is found in the same place relative to the new one.

use std::path::{Path, PathBuf};

use crate::runtime::files::path_of;

/// The images may lie beside the gallery's folder, or so many folders further out.
const MAX_LEVELS_UP: usize = 3;
const SAMPLED_FILES: usize = 30;

/// From one home to another.
pub(super) struct Move {
    from: PathBuf,
    to: PathBuf,
}

impl Move {
    /// `None` if both are one folder.
    pub fn between(from: &Path, to: &Path) -> Option<Self> {
        let is_same =
            from == to || from.canonicalize().is_ok_and(|from| to.canonicalize().is_ok_and(|to| from == to));
        (!is_same).then(|| Self { from: from.into(), to: to.into() })
    }

    /// For a gallery that never noted its home: the move that leads from an id whose file is gone to one that `is_source`.
    pub fn guess(id: &[u8], home: &Path, is_source: impl Fn(&Path) -> bool) -> Option<Self> {
        let old = path_of(id).ok().filter(|old| old.is_absolute() && !old.exists())?;
        let mut moves = home
            .ancestors()
            .take(MAX_LEVELS_UP)
            .flat_map(|to| old.ancestors().skip(1).map(move |from| (from, to)));
        let (from, to) =
            moves.find(|(from, to)| old.strip_prefix(from).is_ok_and(|rest| is_source(&to.join(rest))))?;
        Self::between(from, to)
    }

    /// The new id, if the image has moved or been copied along.
    pub fn of(&self, id: &[u8]) -> Option<Vec<u8>> {
        let old = path_of(id).ok().filter(|old| old.is_absolute())?;
        let mut homes = self.from.ancestors().zip(self.to.ancestors());
        let (rest, to) = homes.find_map(|(from, to)| Some((old.strip_prefix(from).ok()?, to)))?;
        let new = to.join(rest);
        let folders = [old.parent()?, new.parent()?];
        let has_moved = match [old, &new].map(length_of) {
            [None, Some(_)] => true,
            // A gallery that has moved alone may have come among other images of the same names.
            [Some(before), Some(after)] => before == after || is_copy(folders),
            // An image that is gone follows its folder.
            [None, None] => rest.iter().count() > 1 && !folders[0].exists() && folders[1].is_dir(),
            [Some(_), None] => false,
        };
        (has_moved && new != old).then(|| new.into_os_string().into_encoded_bytes())
    }
}

fn length_of(path: &Path) -> Option<u64> {
    path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len())
}

/// Whether most of a sample of the second folder's files are in the first too.
fn is_copy([old, new]: [&Path; 2]) -> bool {
    let files = new
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|file| Some((file.file_name(), length_of(&file.path())?)));
    let sample: Vec<_> = files.take(SAMPLED_FILES).collect();
    2 * sample.iter().filter(|(name, length)| length_of(&old.join(name)) == Some(*length)).count()
        > sample.len()
}

/// The folder of a gallery file, spelt as the paths of images beside it are.
pub(super) fn of_file(path: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let is_plain = !path.is_symlink() && !path.ancestors().any(|folder| folder.ends_with(".."));
    let path = if is_plain { path } else { path.canonicalize()? };
    Ok(path.parent().unwrap_or(&path).components().collect())
}
