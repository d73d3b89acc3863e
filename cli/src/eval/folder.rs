//! A folder of results, in which a run replaces what the last one wrote and nothing else, once it is whole.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::folders::{path_of, real};
use crate::output::Name;

/// What a run reads, and so must neither replace nor add to.
pub struct Inputs<'a> {
    pub roots: [&'a Path; 2],
    pub images: Vec<PathBuf>,
}

pub struct Folder {
    path: PathBuf,
    /// The hidden file that names what a run wrote, each name ended by a NUL.
    list: PathBuf,
    old: BTreeSet<PathBuf>,
    new: BTreeSet<PathBuf>,
    /// Holds the new files until all are written.
    staging: TempDir,
}

/// Begins the name of a staging folder. One that a killed run has left is nobody's.
const STAGING: &str = ".hz-new-";

impl Folder {
    pub fn new(path: &Path, list: &str, inputs: &Inputs) -> Result<Self> {
        let name = Name::of(path);
        let own = real(path);
        let list = path.join(list);
        for root in inputs.roots {
            ensure!(
                !own.starts_with(real(root)),
                "{name} lies inside {}, whose images it would join",
                Name::of(root)
            );
        }
        let is_staging =
            |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(STAGING.as_bytes());
        let is_unused =
            path.read_dir().map_or(true, |entries| entries.flatten().all(|entry| is_staging(&entry)));
        ensure!(
            is_unused || list.is_file(),
            "{name} holds other files; name a new folder, and one each for --report and --top-dir"
        );
        // An input may also be a link to a result, or lie in the folder as a link to elsewhere.
        let is_inside = |image: &&PathBuf| {
            real(image).starts_with(&own) || image.canonicalize().is_ok_and(|file| file.starts_with(&own))
        };
        if !is_unused && let Some(image) = inputs.images.iter().find(is_inside) {
            anyhow::bail!(
                "{name} holds the input {}, which it would replace; name another folder",
                Name::of(image)
            );
        }
        let is_below = |file: &PathBuf| {
            file.file_name().is_some() && file.components().all(|part| matches!(part, Component::Normal(_)))
        };
        let old = fs::read(&list)
            .unwrap_or_default()
            .split(|&byte| byte == 0)
            .map(path_of)
            .filter(is_below)
            .collect();
        let staging = fs::create_dir_all(path).and_then(|()| TempDir::with_prefix_in(STAGING, path));
        Ok(Self {
            path: path.into(),
            list,
            old,
            new: BTreeSet::new(),
            staging: staging.with_context(|| format!("cannot write to {name}"))?,
        })
    }

    pub fn write(&mut self, file: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
        let (file, target) = (file.as_ref(), self.path.join(&file));
        ensure!(
            self.old.contains(file) || target.symlink_metadata().is_err(),
            "{} is not replaced: no earlier run wrote it",
            Name::of(&target)
        );
        let staged = self.staging.path().join(file);
        make_parent(&staged)
            .and_then(|()| fs::write(&staged, bytes))
            .with_context(|| format!("cannot write {}", Name::of(&target)))?;
        self.new.insert(file.into());
        Ok(())
    }

    /// Puts the new files in the place of the old.
    pub fn commit(self) -> Result<()> {
        let commit = || {
            // While both are listed, a run that is killed leaves nothing that the next would take for a user's.
            self.write_list(self.old.union(&self.new))?;
            for file in &self.new {
                make_parent(&self.path.join(file))?;
                fs::rename(self.staging.path().join(file), self.path.join(file))?;
            }
            for file in
                self.old.difference(&self.new).filter(|file| fs::remove_file(self.path.join(file)).is_ok())
            {
                // Only folders that are empty now go too.
                let folders = file.ancestors().skip(1).filter(|folder| folder.file_name().is_some());
                folders.for_each(|folder| _ = fs::remove_dir(self.path.join(folder)));
            }
            self.write_list(self.new.iter())
        };
        commit().with_context(|| format!("cannot write to {}", Name::of(&self.path)))
    }

    fn write_list<'a>(&self, files: impl Iterator<Item = &'a PathBuf>) -> std::io::Result<()> {
        let staged = self.staging.path().join(".list");
        fs::write(
            &staged,
            files.flat_map(|file| [file.as_os_str().as_encoded_bytes(), &[0]].concat()).collect::<Vec<_>>(),
        )?;
        fs::rename(staged, &self.list)
    }
}

fn make_parent(file: &Path) -> std::io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)
}
