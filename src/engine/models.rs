//! A handle's network: found, loaded once, and paired with its codebook.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::files::OpenFile;
use super::{Config, Engine, Profile};
use crate::describe::Whitening;
use crate::error::{Result, ensure, error};
use crate::extract::{Network, NetworkOptions, ReceptiveField, Reduction, apart};
use crate::features::{Features, Space};
use crate::image::{Foreground, Image};
use crate::process::PerProcess;
use crate::workers::Workers;

pub(super) const WEIGHTS_FILE: &str = "model.safetensors";

/// For the default ResNet-50, by `make codebook`; `docs/networks.md` names its sources. Once released it
/// never changes, since stored features are comparable only under the codebook that made them.
static BUILTIN: &[u8] = include_bytes!("resnet50.codebook");

pub(super) struct Loaded {
    pub network: Network,
    reduction: Reduction,
}

/// A failure is not kept, so that a later call tries again.
pub(super) struct Lazy(PerProcess<Mutex<Option<Arc<Loaded>>>>);

impl Default for Lazy {
    fn default() -> Self {
        Self(PerProcess::new(Mutex::default()))
    }
}

impl Lazy {
    fn slot(&self) -> std::sync::MutexGuard<'_, Option<Arc<Loaded>>> {
        let inherit =
            |parent: &Mutex<Option<_>>| Mutex::new(parent.try_lock().ok().and_then(|slot| slot.clone()));
        self.0.get(inherit).lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Engine {
    /// Loads the network now, so that a fault in it shows at once. Under `delg` with nothing said of a
    /// network, the caller may bring only DELF files or maps, and the first image loads it.
    pub(super) fn prepare_network(&self) -> Result<()> {
        let waits = self.config.profile == Profile::Delg
            && self.config.network.model == NetworkOptions::default().model;
        if waits { Ok(()) } else { self.loaded().map(drop) }
    }

    pub(super) fn loaded(&self) -> Result<Arc<Loaded>> {
        let mut slot = self.network.slot();
        if let Some(loaded) = &*slot {
            return Ok(loaded.clone());
        }
        let loaded = apart(|| self.load()).map_err(crate::Error::general);
        let loaded = loaded.map_err(|error| {
            error.about(format_args!("network.model ({})", self.config.network.model.display()))
        })?;
        Ok(slot.insert(Arc::new(loaded)).clone())
    }

    fn load(&self) -> Result<Loaded> {
        let Config { network: options, onnx, dense, profile, .. } = &self.config;
        let (path, local) = (locate(options)?, *profile == Profile::Delg);
        let network = OpenFile::new(&path).and_then(OpenFile::read).and_then(|bytes| match is_onnx(&path) {
            true => Network::onnx((&path, &bytes), (onnx, dense.field()), options, local),
            false => Network::builtin(&bytes, options, local),
        });
        let network = network
            .map_err(|error| if path == options.model { error } else { error.about(path.display()) })?;

        let mut reduction = self.reduction.clone();
        ensure!(
            reduction.whitening.network.is_none_or(|learned| learned == network.weights),
            Config,
            "the codebook was learned from another network or stage; run `hz codebook` under this configuration"
        );
        if reduction.whitening == Whitening::default() {
            let mut builtin = builtin_for(&network)?;
            builtin.local = builtin.local.and_then(|pca| pca.leading(dense.dimensions));
            if builtin.local.is_some() {
                reduction = Reduction::new(builtin);
            }
        }
        reduction.space = Space { weights: network.weights, ..reduction.space };
        Ok(Loaded { network, reduction })
    }

    /// The features of profile `delg` or `hybrid`.
    pub(super) fn extract_with_network(
        &self,
        workers: Workers,
        image: &Image,
        foreground: Option<&Foreground>,
    ) -> Result<Features> {
        let Loaded { network, reduction } = &*self.loaded()?;
        let mut harvest = network.harvest(self.cpu, workers, image, &self.dense, false)?;
        if self.config.profile == Profile::Delg {
            harvest.drop(0, |point, scale| {
                foreground.is_some_and(|view| !view.holds(point, scale * network.field().stride as f32))
            });
            return harvest.features(reduction);
        }
        let features = self.sift.extract(workers, image, foreground, &self.codebook)?;
        Ok(Features { global: harvest.global(reduction)?, network: Some(reduction.space), ..features })
    }

    /// What each cell of the configured network's map sees.
    pub fn receptive_field(&self) -> Result<ReceptiveField> {
        ensure!(
            self.sees_colour(),
            Config,
            "this profile has no network; give its layers, or profile delg or hybrid"
        );
        let (loaded, file) = (self.loaded()?, locate(&self.config.network)?);
        ensure!(!is_onnx(&file), Config, "an ONNX file does not tell its field; give its layers");
        Ok(loaded.network.field())
    }

    /// The time spent inside the network. Images that ran side by side each count in full.
    pub fn time_in_network(&self) -> Duration {
        self.network.slot().as_ref().map(|loaded| loaded.network.runtime.time_spent()).unwrap_or_default()
    }
}

/// Empty for any network but the default.
pub(super) fn builtin_for(network: &Network) -> Result<Whitening> {
    Whitening::from_bytes(BUILTIN)
        .map(|builtin| if builtin.network == Some(network.weights) { builtin } else { Whitening::default() })
}

fn is_onnx(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"))
}

/// What lies on the disk comes before a name on the hub.
fn locate(options: &NetworkOptions) -> Result<PathBuf> {
    let model = &options.model;
    if model.is_dir() {
        let file =
            [WEIGHTS_FILE, "model.onnx"].into_iter().map(|name| model.join(name)).find(|path| path.is_file());
        return file.ok_or_else(|| {
            error!(Io, "the folder holds neither {WEIGHTS_FILE} nor model.onnx; name the model's file")
        });
    }
    match hub_name(model).filter(|_| !model.exists()) {
        #[cfg(feature = "hub")]
        Some(name) => super::hub::cached(name, options.cache_dir.as_deref()),
        #[cfg(not(feature = "hub"))]
        Some(_) => {
            Err(error!(Io, "this build fetches no models; set network.model to a folder with {WEIGHTS_FILE}"))
        }
        None if model.exists() => Ok(model.clone()),
        None => Err(error!(Io, "no such file or folder; name one, or a model on the hub as owner/name")),
    }
}

/// `owner/name`, unless it is plainly a path.
fn hub_name(model: &Path) -> Option<&str> {
    let name = model.to_str().filter(|name| !is_onnx(model) && !name.ends_with(".safetensors"))?;
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
    };
    name.split_once('/').filter(|&(owner, rest)| is_part(owner) && is_part(rest)).map(|_| name)
}
