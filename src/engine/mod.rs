//! What a handle is: a configuration, an extractor with its codebook, threads and a cache.

mod arrays;
mod batch;
mod cache;
mod camera;
mod config;
mod delf;
mod entry;
mod extraction;
mod gallery;
#[cfg(feature = "network")]
mod heads;
mod kinds;
mod labels;
#[cfg(feature = "network")]
mod models;
#[cfg(feature = "codecs")]
mod pictures;
mod ranking;
mod readable;
mod resolve;
mod setup;
mod summary;
mod train;
mod variants;
#[cfg(feature = "network")]
mod whiten;
mod writer;

use std::sync::atomic::AtomicU64;

pub(crate) use crate::files::load;
pub use config::{Config, FrameLayout, Profile};
pub use delf::{import_pca, save};
pub use entry::Entry;
pub use gallery::{Enrolled, Exported, Found, Gallery};
pub use kinds::FileKind;
pub use labels::{Recognised, number_labels};
pub use ranking::Shortlist;
pub use readable::Scrutiny;
pub(crate) use summary::pairs_within;
pub use variants::Variants;
pub use writer::NewFile;

use crate::describe::{Codebook, Summariser, Whitening};
use crate::error::{Result, ensure};
use crate::extract::dense::Attention;
use crate::extract::head::Head;
use crate::extract::{Dense, Reduction, Sift};
use crate::simd::Cpu;
use crate::workers::Pool;
use cache::Cache;
use setup::Files;

/// Any number of threads may share an engine.
pub struct Engine {
    config: Config,
    files: Files,
    cpu: Cpu,
    codebook: Codebook,
    summariser: Option<Summariser>,
    /// The file of the codebook of local features, which a summary codebook has inside it.
    inner_codebook: bytes::Bytes,
    sift: Sift,
    dense: Dense,
    /// The codebook of a network's descriptors, if the configuration names one.
    reduction: Reduction,
    #[cfg(feature = "network")]
    network: models::Lazy,
    mount: camera::Mount,
    pool: Pool,
    cache: Cache,
    /// The graph of the gallery that re-rank calls pass.
    memo: crate::rank::Memo,
    /// Nanoseconds spent on shortlists and on verification.
    clocks: [AtomicU64; 2],
}

impl Engine {
    pub fn new(config: Config) -> Result<Self> {
        Files::named_by(&config).and_then(|files| Self::with_files(config, files))
    }

    fn with_files(mut config: Config, files: Files) -> Result<Self> {
        config.check()?;
        let cpu = Cpu::choose()?;
        let blame = |key, path: &Option<std::path::PathBuf>, error: crate::Error| match path {
            Some(path) => Entry::Path(path).blame(key, error),
            None => error.about(key),
        };
        let (mut summariser, mut inner_codebook) = (None, files.codebook.clone());
        if Summariser::is_file(&files.codebook) {
            ensure!(crate::TOOLBOX, Config, "a summary codebook needs a build with the feature toolbox");
            let (learned, inner) = Summariser::from_bytes(&files.codebook)
                .map_err(|error| blame("codebook", &config.codebook, error))?;
            ensure!(
                !config.summary.are_set() || config.summary == learned.options,
                Config,
                "the codebook was learned under another [summary], {:?}; leave those keys out, or learn a new one",
                learned.options
            );
            (config.summary, inner_codebook) = (learned.options, files.codebook.slice_ref(inner));
            summariser = Some(learned);
        }
        let (codebook, reduction) = match &inner_codebook[..] {
            [] => (Codebook::builtin_file(), Ok(Reduction::default())),
            pca if Whitening::is_file(pca) => {
                (Codebook::builtin_file(), Whitening::from_bytes(pca).map(Reduction::new))
            }
            _ if config.profile == Profile::Delg => (
                &[][..],
                Err(crate::error::error!(
                    Config,
                    "not a PCA codebook, which profile delg needs; learn one under that profile"
                )),
            ),
            codebook => (codebook, Ok(Reduction::default())),
        };
        let both = reduction.and_then(|reduction| Ok((Codebook::from_bytes(cpu, codebook)?, reduction)));
        let (codebook, reduction) = both.map_err(|error| blame("codebook", &config.codebook, error))?;
        let (head, attention, local) = match &files.attention[..] {
            [] => (None, None, None),
            bytes if crate::TOOLBOX && Head::is_file(bytes) => {
                let head = Head::from_bytes(bytes).map_err(|error| blame("head", &config.head, error))?;
                let is_alone =
                    config.profile.runs_network() && config.pooling.is_default() && !config.summary.are_set();
                ensure!(
                    is_alone,
                    Config,
                    "a head makes the global descriptor, so it needs the profile hybrid or delg, and neither [pooling] nor [summary]"
                );
                let (attention, local) = head.local()?.unzip();
                (Some(head), attention, local)
            }
            bytes => (
                None,
                Some(
                    Attention::from_bytes(bytes)
                        .map_err(|error| blame("dense.attention", &config.dense.attention, error))?,
                ),
                None,
            ),
        };
        let reduction = match &head {
            Some(head) => reduction.for_head(head, local),
            None => reduction,
        };
        let (options, max_features) = (config.dense.clone(), config.extract.max_features);
        let engine = Self {
            cpu,
            codebook,
            summariser,
            inner_codebook,
            memo: Default::default(),
            files,
            sift: Sift::new(cpu, config.extract.clone()),
            dense: Dense { cpu, options, pooling: config.pooling.clone(), max_features, attention, head },
            reduction: reduction.under(&config.pooling),
            #[cfg(feature = "network")]
            network: models::Lazy::default(),
            mount: camera::Mount::default(),
            pool: Pool::new(config.threads),
            cache: Cache::new(config.cache_mb.saturating_mul(1 << 20)),
            clocks: Default::default(),
            config,
        };
        #[cfg(feature = "network")]
        let engine = engine.with_network()?;
        let [background, mask] = [&engine.config.camera.background, &engine.config.camera.mask]
            .map(|path| path.as_deref().map(Entry::Path));
        engine.set_camera(background.as_ref(), mask.as_ref()).map_err(|error| error.about("[camera]"))?;
        Ok(engine)
    }

    /// Whether images go through a network, which looks at their chroma planes too.
    pub(crate) fn sees_colour(&self) -> bool {
        self.config.profile.runs_network()
    }

    fn words(&self) -> usize {
        self.codebook.vocabulary.words()
    }

    /// What the codebook holds, in words.
    pub fn describe_codebook(&self) -> String {
        let sizes = |name: &str, pca: &Option<crate::Pca>| {
            pca.as_ref().map(|pca| {
                format!("a {name} PCA from {} to {} dimensions", pca.mean().len(), pca.matrix().nrows())
            })
        };
        let Whitening { local, global, .. } = &self.reduction.whitening;
        let mut parts: Vec<_> =
            [sizes("local", local), sizes("global", global)].into_iter().flatten().collect();
        if Codebook::is_file(&self.inner_codebook) {
            parts.push(format!(
                "a projection and {} visual words, with the hash {:016x}",
                self.words(),
                self.codebook.hash
            ));
        }
        let summary =
            self.summariser.as_ref().and_then(|summariser| toml::Value::try_from(summariser.options).ok());
        parts.extend(summary.map(|options| format!("summary = {options}")));
        parts.join("; ")
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The instruction set in use, as `HZ_SIMD` names it.
    pub fn simd(&self) -> &'static str {
        self.cpu.name()
    }
}
