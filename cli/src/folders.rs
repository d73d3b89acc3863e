//! The images under a folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, WalkDir};

/// Files that sit beside photos and are not photos. Every other file is tried, since a format is told by
/// its content; `c_examples/retrieval_demo.cpp` has the same list.
const NOT_IMAGES: &[&str] = &[
    "aae",
    "csv",
    "db",
    "delg_global",
    "html",
    "ini",
    "json",
    "log",
    "md",
    "mov",
    "mp4",
    "pdf",
    "toml",
    "txt",
    "xml",
    "xmp",
    "yaml",
    "zip",
];

/// All of them, in the order of their names. Hidden files and links that loop are passed over.
pub fn images(folder: &Path) -> Result<Vec<PathBuf>> {
    let name = folder.display();
    ensure!(folder.metadata().with_context(|| name.to_string())?.is_dir(), "{name} is not a folder");
    let visible =
        |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut images = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible)
    {
        match entry {
            Ok(entry) if entry.file_type().is_file() && may_be_image(entry.path()) => {
                images.push(entry.into_path())
            }
            Ok(_) => {}
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) if error.path().is_some_and(Path::is_symlink) => {
                eprintln!("hz: passing over a broken link: {error}")
            }
            Err(error) => return Err(error.into()),
        }
    }
    ensure!(!images.is_empty(), "{name} holds no images");
    Ok(images)
}

fn may_be_image(path: &Path) -> bool {
    match path.extension() {
        Some(extension) => !NOT_IMAGES.iter().any(|other| extension.eq_ignore_ascii_case(other)),
        None => !path.ends_with("LICENSE") && !path.ends_with("README"),
    }
}
