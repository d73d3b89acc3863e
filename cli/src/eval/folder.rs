//! A folder of results, in which a run replaces what the last one wrote and nothing else.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::folders::real;
use crate::output::Name;

pub struct Folder {
    path: PathBuf,
    /// The files that were written, each ended by a NUL.
    list: File,
}

impl Folder {
    /// `list` names the hidden file that says what a run wrote.
    pub fn new(path: &Path, list: &str, inputs: [&PathBuf; 2]) -> Result<Self> {
        let (name, list) = (Name::of(path), path.join(list));
        for input in inputs {
            ensure!(
                !real(path).starts_with(real(input)),
                "{name} lies inside {}, whose images it would join",
                Name::of(input)
            );
        }
        let is_unused = path.read_dir().map_or(true, |mut entries| entries.next().is_none());
        ensure!(
            is_unused || list.is_file(),
            "{name} holds other files; name a new folder, and one each for --report and --top-dir"
        );
        for old in fs::read(&list).unwrap_or_default().split(|&byte| byte == 0).map(crate::folders::path_of) {
            if old.components().all(|part| matches!(part, Component::Normal(_)))
                && fs::remove_file(path.join(&old)).is_ok()
            {
                // Only folders that are empty now go too.
                old.ancestors()
                    .skip(1)
                    .filter(|folder| folder.file_name().is_some())
                    .for_each(|folder| _ = fs::remove_dir(path.join(folder)));
            }
        }
        let list = fs::create_dir_all(path)
            .and_then(|()| File::create(list))
            .with_context(|| format!("cannot write to {name}"))?;
        Ok(Self { path: path.into(), list })
    }

    pub fn write(&mut self, file: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path.join(&file);
        let mut write = || {
            self.list.write_all(&[file.as_ref().as_os_str().as_encoded_bytes(), &[0]].concat())?;
            fs::create_dir_all(path.parent().unwrap_or(&self.path))?;
            fs::write(&path, &bytes)
        };
        write().with_context(|| format!("cannot write {}", Name::of(&path)))
    }
}
