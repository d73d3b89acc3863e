//! From `network.model` to the file that it stands for.

use std::path::{Path, PathBuf};

use super::NetworkOptions;
use super::names::{HubName, WEIGHTS_FILE};
use crate::error::{Result, error};
use crate::runtime::files::OpenFile;

/// A model's file, and the name by which the same weights are found again from anywhere.
pub(crate) struct ModelFile {
    pub path: PathBuf,
    /// An absolute path, or a name on the hub with its commit.
    pub name: PathBuf,
}

impl ModelFile {
    /// What lies on the disk comes before a name on the hub.
    pub fn locate(options: &NetworkOptions) -> Result<Self> {
        let model = &options.model;
        if let Some(name) = HubName::of(model) {
            return Self::fetch(name, options.cache_dir.as_deref());
        }
        let path = match model.is_dir() {
            true => [WEIGHTS_FILE, "model.onnx"]
                .into_iter()
                .map(|name| model.join(name))
                .find(|path| path.is_file())
                .ok_or_else(|| {
                    error!(
                        Io,
                        "the folder holds neither {WEIGHTS_FILE} nor model.onnx; name the model's file"
                    )
                })?,
            false if model.exists() => model.clone(),
            false => {
                return Err(error!(
                    Io,
                    "no such file or folder; name one, or a model on the hub as owner/name"
                ));
            }
        };
        // Links keep their names: in the hub's cache, only those say what a file is and which others belong to it.
        Ok(Self { path, name: std::path::absolute(model)? })
    }

    #[cfg(feature = "hub")]
    fn fetch(name: HubName, cache_dir: Option<&Path>) -> Result<Self> {
        let (path, commit) = super::hub::cached(name, cache_dir)?;
        Ok(Self { path, name: HubName { revision: &commit, ..name }.to_string().into() })
    }

    #[cfg(not(feature = "hub"))]
    fn fetch(_: HubName, _: Option<&Path>) -> Result<Self> {
        Err(error!(Io, "this build fetches no models; set network.model to a folder with {WEIGHTS_FILE}"))
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        OpenFile::new(&self.path)
            .and_then(|file| file.read())
            .map_err(|error| error.about(self.path.display()))
    }

    /// By its name or, for a blob in a cache, by its first field, where a safetensors file has a length and a brace.
    pub fn is_onnx(&self) -> bool {
        let begins_as_onnx = |head: Vec<u8>| head.first() == Some(&0x08) && head.get(8) != Some(&b'{');
        self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"))
            || OpenFile::new(&self.path).and_then(|file| file.head()).is_ok_and(begins_as_onnx)
    }
}
