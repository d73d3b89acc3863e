//! The images under a folder, and their paths.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use walkdir::{DirEntry, WalkDir};

use crate::output::{Failure, Name};

/// Files that sit beside photos and are not photos. Every other file is tried, since a format is told by
/// its content; `c_examples/retrieval_demo.cpp` has the same list.
const NOT_IMAGES: &[&str] = &[
    "aae",
    "checkpoint",
    "codebook",
    "csv",
    "db",
    "delg_global",
    "html",
    "hz",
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

/// The files that `roots` name, and the images under those that are folders, in the order of their names and each
/// once; and what could not be listed. Hidden files and links that loop are passed over.
pub fn walk(roots: &[PathBuf]) -> Result<(Vec<PathBuf>, Vec<Failure>)> {
    let (mut images, mut failed, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let visible = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".") && !is_our_output(entry)
    };
    let is_wanted = |entry: &DirEntry| match entry.depth() {
        0 => !entry.file_type().is_dir(),
        _ => entry.file_type().is_file() && may_be_image(entry.path()),
    };
    for root in roots {
        for entry in
            WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible)
        {
            match entry {
                Ok(entry) if is_wanted(&entry) && seen.insert(entry.path().to_owned()) => {
                    images.push(entry.into_path())
                }
                Ok(_) => {}
                Err(error) if error.loop_ancestor().is_some() => {}
                Err(error) if error.depth() > 0 && error.path().is_some_and(Path::is_symlink) => {
                    eprintln!("hz: passing over a broken link: {}", Name::of(error.path().unwrap_or(root)));
                }
                Err(error) => failed
                    .push(Failure::new(error.path().unwrap_or(root), error.io_error().context("no cause")?)),
            }
        }
    }
    let names: Vec<_> = roots.iter().map(|root| Name::of(root).to_string()).collect();
    ensure!(!images.is_empty() || !failed.is_empty(), "{} holds no images", names.join(", "));
    Ok((images, failed))
}

/// The images under a folder, all of which can be listed.
pub fn images(folder: &Path) -> Result<Vec<PathBuf>> {
    let (images, failed) = walk(&[folder.into()])?;
    if let Some(Failure { path, error }) = failed.first() {
        bail!("{path}: {error}");
    }
    ensure!(folder.is_dir(), "{} is not a folder", Name::of(folder));
    Ok(images)
}

/// The name of the folder that holds an image, also where the path calls it `.` or `..`.
pub fn class_of(image: &Path) -> Option<Vec<u8>> {
    let folder = image.parent()?;
    let name =
        folder.file_name().map(Into::into).or_else(|| absolute(image).parent()?.file_name().map(Into::into));
    name.map(OsString::into_encoded_bytes)
}

/// A number for each image's class.
pub fn classes(images: &[PathBuf]) -> Vec<Option<usize>> {
    hz_rerank::number_labels(images.iter().map(|image| class_of(image)))
}

/// One spelling for a path, which need not exist. Links keep their names, as they do when a folder is walked.
pub fn absolute(path: &Path) -> PathBuf {
    let path: PathBuf = std::path::absolute(path).unwrap_or_else(|_| path.into()).components().collect();
    let through_parent = path.ancestors().find(|folder| folder.ends_with(".."));
    let resolved = through_parent.and_then(|folder| Some(real(folder).join(path.strip_prefix(folder).ok()?)));
    resolved.map_or(path.clone(), |resolved| resolved.components().collect())
}

/// The same, through every link to a folder.
pub fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolved = |folder: &Path| {
        Some(
            folder
                .canonicalize()
                .ok()
                .filter(|real| real.is_dir())?
                .components()
                .chain(path.strip_prefix(folder).ok()?.components())
                .collect(),
        )
    };
    path.ancestors().find_map(resolved).unwrap_or(path.clone())
}

/// The file that an id names, if it is one.
pub fn path_of(id: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(id).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(id).into_owned().into();
}

/// The results of `hz eval`, or the features of an image that lies beside them.
fn is_our_output(entry: &DirEntry) -> bool {
    let path = entry.path();
    match entry.file_type().is_dir() {
        true => [".hz-top", ".hz-report"].iter().any(|list| path.join(list).exists()),
        false => path.extension().is_some_and(|kind| kind == "features") && path.with_extension("").is_file(),
    }
}

fn may_be_image(path: &Path) -> bool {
    match path.extension() {
        Some(extension) => !NOT_IMAGES.iter().any(|other| extension.eq_ignore_ascii_case(other)),
        None => !path.ends_with("LICENSE") && !path.ends_with("README"),
    }
}
