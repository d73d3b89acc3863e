//! The images under a folder, and their paths.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hz_rerank::Entry;
use walkdir::{DirEntry, WalkDir};

use crate::output::{Failure, Name, SomeFailed, complain};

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
    "y4m",
    "yaml",
    "zip",
];

/// The files that `roots` name, and the images under those that are folders, in the order of their names and each
/// once; and what could not be listed. Hidden files and links that loop are passed over.
pub fn walk(roots: &[PathBuf]) -> Result<(Vec<PathBuf>, Vec<Failure>)> {
    let (mut images, mut failed, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    // Below a link, further links lead to each folder only once, or nested ones would multiply without end.
    let (mut linked, mut outermost_link) = (HashSet::new(), None);
    let mut is_entered = |entry: &DirEntry| {
        let is_visible = !entry.file_name().as_encoded_bytes().starts_with(b".") && !is_our_output(entry);
        let is_link = entry.path_is_symlink() && entry.file_type().is_dir();
        outermost_link = outermost_link.filter(|&depth| depth < entry.depth());
        let is_repeated =
            is_visible && is_link && outermost_link.is_some() && !linked.insert(real(entry.path()));
        outermost_link = outermost_link.or((is_link && entry.depth() > 0).then_some(entry.depth()));
        if is_repeated {
            complain(format_args!("passing over a second link to one folder: {}", Name::of(entry.path())));
        }
        entry.depth() == 0 || is_visible && !is_repeated
    };
    let is_wanted = |entry: &DirEntry| match entry.depth() {
        0 => !entry.file_type().is_dir(),
        _ => entry.file_type().is_file() && may_be_image(entry.path()),
    };
    for root in roots {
        for entry in WalkDir::new(root)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(&mut is_entered)
        {
            match entry {
                Ok(entry) if is_wanted(&entry) && seen.insert(entry.path().to_owned()) => {
                    images.push(entry.into_path())
                }
                Ok(_) => {}
                Err(error) if error.loop_ancestor().is_some() => {}
                Err(error) if error.depth() > 0 && error.path().is_some_and(Path::is_symlink) => {
                    complain(format_args!(
                        "passing over a broken link: {}",
                        Name::of(error.path().unwrap_or(root))
                    ));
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
    SomeFailed::forbid(&failed)?;
    ensure!(folder.is_dir(), "{} is not a folder", Name::of(folder));
    Ok(images)
}

pub fn entries(paths: &[PathBuf]) -> Vec<Entry<'_>> {
    paths.iter().map(|path| Entry::Path(path)).collect()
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

/// Of two ids that lead to one file through a link, which is the link: 0 or 1. Deleting such a "duplicate" could lose the only copy.
pub fn alias_among(ids: [&[u8]; 2]) -> Option<usize> {
    let paths = ids.map(path_of);
    let real = paths[0]
        .canonicalize()
        .ok()
        .filter(|real| paths[1].canonicalize().is_ok_and(|other| other == *real))?;
    Some(usize::from(absolute(&paths[1]) != real))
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
