//! What a handle is: a configuration, the parts that it picks, threads and a cache.

mod batch;
mod cache;
mod camera;
mod config;
mod delf;
mod enrolment;
mod entry;
mod extraction;
mod gallery;
mod headers;
mod kinds;
mod learn;
mod objects;
mod overrides;
mod parts;
#[cfg(feature = "codecs")]
mod pictures;
mod ranking;
mod readable;
mod resolve;
mod setup;
// A build without the toolbox has a stand-in that changes nothing.
#[cfg_attr(not(feature = "toolbox"), path = "no_toolbox.rs")]
mod toolbox;
mod writer;

use std::sync::Arc;

pub use config::{Config, FrameLayout, Profile};
pub use delf::{import_pca, save};
pub use enrolment::Enrolled;
pub use entry::Entry;
pub use gallery::{Exported, Found, Gallery};
pub use headers::Scrutiny;
pub use kinds::FileKind;
pub use objects::{Pairing, Tracker};
pub use overrides::Overrides;
pub use ranking::Shortlist;
pub use toolbox::api::*;
pub use writer::NewFile;

use crate::error::Result;
#[cfg(feature = "network")]
use crate::extract::network::{LocalFeatures, Model};
use crate::extract::{Dense, Encoder, Extractor, Sift};
use crate::gallery::Files;
use crate::index::{Codebook, Pca, Whitening};
use crate::pipeline::{Memo, Pipeline};
use crate::runtime::workers::Pool;
use crate::simd::Cpu;
use cache::Cache;
use parts::Parts;

/// Extracts features, verifies pairs and ranks galleries under one [`Config`]. Any number of threads may share it.
pub struct Engine {
    config: Config,
    files: Files,
    cpu: Cpu,
    codebook: Arc<Codebook>,
    sift: Arc<Sift>,
    dense: Arc<Dense>,
    #[cfg(feature = "network")]
    model: Arc<Model>,
    extractor: Arc<dyn Extractor>,
    encoder: Arc<dyn Encoder>,
    pipeline: Pipeline,
    /// For windows of an image, which have built-in features alone, where the pipeline needs more.
    local_pipeline: Pipeline,
    toolbox: toolbox::Equipment,
    camera: camera::CameraSlot,
    pool: Pool,
    cache: Cache,
    /// For the gallery that re-rank calls pass.
    memo: Memo,
}

impl Engine {
    /// Checks the configuration, and loads the files and the model that it names.
    pub fn new(config: Config) -> Result<Self> {
        setup::files_named_by(&config).and_then(|files| Self::with_files(config, files))
    }

    fn with_files(mut config: Config, files: Files) -> Result<Self> {
        config.check()?;
        let cpu = Cpu::choose()?;
        let (toolbox, parts) = toolbox::equip(cpu, &mut config, &files)?;
        let Parts { codebook, dense, encoder, pipeline } = parts;
        let sift = Arc::new(Sift::new(cpu, config.extract.clone(), config.detail, codebook.clone()));
        let dense = Arc::new(dense);
        #[cfg(feature = "network")]
        let model = Arc::new(Model {
            cpu,
            options: config.network.clone(),
            onnx: config.onnx.clone(),
            dense: dense.clone(),
            local: match config.profile {
                Profile::Delg => LocalFeatures::Cells,
                Profile::Places => LocalFeatures::SiftAndTokens(sift.clone()),
                _ => LocalFeatures::Sift(sift.clone()),
            },
            loaded: Default::default(),
        });
        let extractor: Arc<dyn Extractor> = match config.profile.runs_network() {
            false => sift.clone(),
            #[cfg(feature = "network")]
            true => {
                // Galleries and heads record this name.
                config.network.model = model.resolve_name()?;
                model.clone()
            }
            #[cfg(not(feature = "network"))]
            true => Arc::new(parts::NoNetwork),
        };
        let engine = Self {
            pool: Pool::new(config.threads),
            cache: Cache::new(config.cache_mb.saturating_mul(1 << 20)),
            camera: camera::CameraSlot::default(),
            memo: Memo::default(),
            #[cfg(feature = "network")]
            model,
            local_pipeline: parts::pipeline(cpu, &config, &codebook),
            config,
            files,
            cpu,
            codebook,
            sift,
            dense,
            extractor,
            encoder,
            pipeline,
            toolbox,
        };
        let camera = &engine.config.camera;
        let [background, mask] =
            [&camera.background, &camera.mask].map(|path| path.as_deref().map(Entry::Path));
        engine.set_camera(background.as_ref(), mask.as_ref()).map_err(|error| error.about("[camera]"))?;
        Ok(engine)
    }

    /// Every key in effect.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The instruction set in use, as `HZ_SIMD` names it.
    pub fn simd(&self) -> &'static str {
        self.cpu.name()
    }

    /// From now on, frames get no features where they show the `background` or where the `mask` is black.
    pub fn set_camera(&self, background: Option<&Entry>, mask: Option<&Entry>) -> Result<()> {
        self.camera.set(self.cpu, background, mask)
    }

    /// What the codebook holds, in words.
    pub fn describe_codebook(&self) -> String {
        let of_pca = |name: &str, pca: &Pca| {
            format!("a {name} PCA from {} to {} dimensions", pca.mean().len(), pca.matrix().nrows())
        };
        let Whitening { local, global, .. } = &self.dense.reduction.whitening;
        let mut parts = Vec::new();
        parts.extend(local.iter().map(|pca| of_pca("local", pca)));
        parts.extend(global.iter().map(|pca| of_pca("global", pca)));
        if parts.is_empty() && self.config.profile != Profile::Delg {
            let (words, hash) = (self.words(), self.codebook.hash);
            parts.push(format!("a projection and {words} visual words, with the hash {hash:016x}"));
        }
        parts.extend(self.toolbox.describe_codebook());
        parts.join("; ")
    }

    fn words(&self) -> usize {
        self.codebook.vocabulary.words()
    }
}
