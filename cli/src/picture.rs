//! The file that `--draw` names.

use std::path::Path;

use anyhow::{Result, ensure};
use hz_rerank::{FileKind, NewFile};

/// It never replaces one of the `inputs`, even one that was itself drawn.
pub fn file<'a>(path: &'a Path, inputs: &[&Path]) -> Result<NewFile<'a>> {
    let is_input = path
        .canonicalize()
        .is_ok_and(|path| inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == path)));
    ensure!(!is_input, "--draw names one of the images, which it would replace");
    ensure!(
        path.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("png")),
        "--draw writes PNG; name a .png file"
    );
    Ok(NewFile::new(path, FileKind::Picture)?)
}
