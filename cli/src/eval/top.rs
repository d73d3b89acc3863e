//! A folder for each query, with copies of it and of its best results.

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;

use super::folder::{Folder, Inputs};
use super::results::Judged;
use crate::folders::path_of;
use crate::output::Name;

pub struct Top(Folder);

impl Top {
    pub fn new(path: &Path, inputs: &Inputs) -> Result<Self> {
        Folder::new(path, ".hz-top", inputs).map(Self)
    }

    pub fn add(&mut self, query_dir: &Path, query: &Judged) -> Result<()> {
        let folder = query.path.strip_prefix(query_dir)?;
        let mut list = format!("query {}\nAP {}\n", Name::of(query.path), query.outcome.average_precision);
        self.copy(query.path, folder, "query")?;
        for (rank, found) in (1..).zip(query.shown) {
            let similarity = found.hit.similarity;
            writeln!(list, "{rank} {similarity} {}", Name::new(&found.item.id))?;
            self.copy(&path_of(&found.item.id), folder, &format!("{rank:02}_{similarity:.3}"))?;
        }
        self.0.write(folder.join("results.txt"), list)
    }

    pub fn finish(self) -> Result<()> {
        self.0.commit()
    }

    /// The id of an entry in a gallery file need not name a file that is still there.
    fn copy(&mut self, image: &Path, folder: &Path, name: &str) -> Result<()> {
        let target = folder.join(name).with_added_extension(image.extension().unwrap_or_default());
        if image.is_file() { self.0.write(target, std::fs::read(image)?) } else { Ok(()) }
    }
}
