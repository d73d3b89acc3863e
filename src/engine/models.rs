//! A handle's network: found, loaded once, and paired with its codebook.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::batch::each;
use super::camera::with_image;
use super::files::OpenFile;
use super::{Config, Engine, Entry, Profile};
use crate::describe::{PoolingOptions, Whitening};
use crate::error::{Result, ensure, error};
use crate::extract::dense::Harvest;
use crate::extract::{Network, NetworkOptions, ReceptiveField, Reduction, apart};
use crate::features::{Features, Space};
use crate::image::{Foreground, Image};
use crate::process::Shared;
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
pub(super) type Lazy = Shared<Option<Arc<Loaded>>>;

impl Engine {
    /// Loads the network now, so that a fault in it shows at once. Under `delg` with nothing said of a
    /// network, the caller may bring only DELF files or maps, and the first image loads it.
    pub(super) fn prepare_network(&self) -> Result<()> {
        let waits = self.config.profile == Profile::Delg
            && self.config.network.model == NetworkOptions::default().model;
        if waits { Ok(()) } else { self.loaded().map(drop) }
    }

    pub(super) fn loaded(&self) -> Result<Arc<Loaded>> {
        let mut slot = self.network.lock();
        if let Some(loaded) = &*slot {
            return Ok(loaded.clone());
        }
        let loaded = apart(|| self.load()).map_err(crate::Error::general);
        let loaded = loaded.map_err(|error| {
            error.about(format_args!("network.model ({})", self.config.network.model.display()))
        })?;
        Ok(slot.insert(Arc::new(loaded)).clone())
    }

    pub(super) fn model_file(&self) -> Result<(PathBuf, Vec<u8>)> {
        let path = locate(&self.config.network)?;
        OpenFile::new(&path)
            .and_then(OpenFile::read)
            .map_err(|error| error.about(path.display()))
            .map(|bytes| (path, bytes))
    }

    fn load(&self) -> Result<Loaded> {
        let Config { network: options, onnx, dense, profile, pooling, .. } = &self.config;
        let ((path, bytes), local) = (self.model_file()?, *profile == Profile::Delg);
        let network = match is_onnx(&path) {
            true => Network::onnx((&path, &bytes), (onnx, dense.field()), options, local),
            false => Network::builtin(&bytes, options, local, (pooling.layers, self.dense.head())),
        };
        let network = network
            .map_err(|error| if path == options.model { error } else { error.about(path.display()) })?;

        ensure!(
            self.dense
                .head()
                .is_none_or(|head| head.description.backbone == format!("{:016x}", network.weights)),
            Config,
            "the head was trained on another network or stage; leave [network] out, or name a copy of its own"
        );
        let (wanted, found) = (pooling.layers, network.layers());
        ensure!(
            wanted == found,
            Config,
            "pooling.layers is {wanted}, and this network gives {found}; only a ResNet gives more than one"
        );
        Ok(Loaded { reduction: self.reduction_for(&network, pooling)?, network })
    }

    pub(super) fn reduction_for(&self, network: &Network, pooling: &PoolingOptions) -> Result<Reduction> {
        let (dense, mut reduction) = (&self.config.dense, self.reduction.clone());
        ensure!(
            reduction.whitening.network.is_none_or(|learned| learned == network.weights),
            Config,
            "the codebook was learned from another network or stage; run `hz codebook` under this configuration"
        );
        if reduction.whitening == Whitening::default() && self.dense.head().is_none() {
            let mut builtin = builtin_for(network, pooling)?;
            builtin.local = builtin.local.and_then(|pca| pca.leading(dense.dimensions));
            if builtin.local.is_some() {
                reduction = Reduction::new(builtin);
            }
        }
        reduction.space = Space { weights: network.weights, ..reduction.space };
        Ok(reduction.under(pooling))
    }

    /// The features of profile `delg` or `hybrid`, and the maps that their global descriptor was pooled from.
    pub(super) fn extract_with_network(
        &self,
        workers: Workers,
        image: &Image,
        foreground: Option<&Foreground>,
    ) -> Result<(Features, Harvest<'_>)> {
        let Loaded { network, reduction } = &*self.loaded()?;
        let mut harvest = network.harvest(self.cpu, workers, image, &self.dense)?;
        if self.config.profile == Profile::Delg {
            harvest.drop(0, |point, scale| {
                foreground.is_some_and(|view| !view.holds(point, scale * network.field().stride as f32))
            });
            return Ok((harvest.features(reduction)?, harvest));
        }
        let (features, global) = (
            self.sift.extract(workers, image, foreground, &self.codebook)?,
            harvest.global(self.dense.pooler(), reduction)?,
        );
        Ok((Features { global, network: Some(reduction.space), ..features }, harvest))
    }

    /// What `job` makes of each image's features and maps. `progress` hears of each that is done.
    pub(super) fn each_harvest<T: Send>(
        &self,
        entries: &[Entry],
        progress: impl Fn() + Sync,
        job: impl Fn(Features, Harvest) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let camera = self.mount.camera();
        let of_image = |workers, image: Option<&Image>| {
            let image = image.expect("there is an entry");
            let foreground =
                camera.as_ref().map(|camera| camera.view(self.cpu, image)).transpose()?.flatten();
            let (features, harvest) = self.extract_with_network(workers, image, foreground.as_ref())?;
            job(features, harvest).inspect(|_| progress())
        };
        self.pool.run(|workers| {
            each(workers, "batch", entries, |workers, _, entry| {
                with_image("image", Some(entry), |image| of_image(workers, image))
            })
        })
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
        self.network.lock().as_ref().map(|loaded| loaded.network.runtime.time_spent()).unwrap_or_default()
    }
}

/// Empty for any network but the default. Its whitening is of the default pooling.
pub(super) fn builtin_for(network: &Network, pooling: &PoolingOptions) -> Result<Whitening> {
    let mut builtin = Whitening::from_bytes(BUILTIN)?;
    builtin.global = builtin.global.filter(|_| pooling.is_default());
    Ok(if builtin.network == Some(network.weights) { builtin } else { Whitening::default() })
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
