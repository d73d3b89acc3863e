//! An image's class: the name of its folder or, where folders share a name, its path below the folder given.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hz_rerank::Item;

use crate::folders::{absolute, path_of};

pub type Label = Option<Vec<u8>>;

/// The name of the folder that holds an image, also where the path calls it `.` or `..`.
fn name_of(image: &Path) -> Label {
    let folder = image.parent()?;
    let name =
        folder.file_name().map(Into::into).or_else(|| absolute(image).parent()?.file_name().map(Into::into));
    name.map(OsString::into_encoded_bytes)
}

/// The image's folder, from the root that it was found under; `None` for an image that lies in a root, or is one.
fn folder_below<'a>(roots: &[PathBuf], image: &'a Path) -> Option<&'a Path> {
    let below = roots.iter().find_map(|root| image.parent()?.strip_prefix(root).ok());
    below.filter(|below| below.file_name().is_some())
}

fn label_of(folder: &Path) -> Vec<u8> {
    folder.iter().map(|part| part.as_encoded_bytes()).collect::<Vec<_>>().join(&b'/')
}

/// For each name, the folders below the roots that have it.
fn namesakes<'a>(roots: &[PathBuf], images: &'a [PathBuf]) -> HashMap<Label, HashSet<&'a Path>> {
    let mut folders = HashMap::<_, HashSet<_>>::new();
    images
        .iter()
        .for_each(|image| folders.entry(name_of(image)).or_default().extend(folder_below(roots, image)));
    folders
}

/// The label of each image that was found under `roots`.
pub fn of(roots: &[PathBuf], images: &[PathBuf]) -> Vec<Label> {
    let namesakes = namesakes(roots, images);
    let label = |image: &PathBuf| {
        let name = name_of(image);
        folder_below(roots, image).filter(|_| namesakes[&name].len() > 1).map(label_of).or(name)
    };
    images.iter().map(label).collect()
}

/// The label of each query under `root`, in the terms of a gallery, whose folders need not clash as the queries' do.
pub fn of_queries(root: &Path, queries: &[PathBuf], gallery: &[Arc<Item>]) -> Vec<Label> {
    let roots = [root.to_owned()];
    let namesakes = namesakes(&roots, queries);
    let folders: HashMap<_, _> =
        gallery.iter().map(|item| (&item.label, path_of(&item.id).with_file_name(""))).collect();
    let label = |query: &PathBuf| {
        let name = name_of(query);
        let Some(own) = folder_below(&roots, query) else { return name };
        // The gallery has `2023/front` alone, and so calls it `front`; a query in `2024/front` is not of that class.
        let is_anothers = |theirs: &PathBuf| {
            !theirs.ends_with(own)
                && namesakes[&name].iter().any(|other| other.iter().count() > 1 && theirs.ends_with(other))
        };
        let path = Some(label_of(own));
        if folders.contains_key(&path) || folders.get(&name).is_some_and(is_anothers) { path } else { name }
    };
    queries.iter().map(label).collect()
}

/// Each image as a gallery's entry, with its path as its id.
pub fn items(images: &[PathBuf], labels: Vec<Label>) -> Vec<Arc<Item>> {
    let item =
        |(path, label): (&PathBuf, Label)| Item { id: path.as_os_str().as_encoded_bytes().into(), label };
    images.iter().zip(labels).map(item).map(Arc::new).collect()
}
