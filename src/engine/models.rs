//! A handle's network: found, loaded once, and paired with its codebook.

use std::sync::Arc;
use std::time::Duration;

use super::batch::each;
use super::camera::with_image;
use super::readable::{placed, with_readable};
use super::resolve::Resolver;
use super::{Config, Engine, Entry, Profile};
use crate::describe::{PoolingOptions, Whitening};
use crate::error::{Result, ensure};
use crate::extract::dense::Harvest;
use crate::extract::{HubName, ModelFile, Network, NetworkOptions, ReceptiveField, Reduction, apart};
use crate::features::{Features, Space};
use crate::image::{Foreground, Image, Role};
use crate::process::Shared;
use crate::workers::Workers;

/// For the default ResNet-50, by `make codebook`; `docs/networks.md` names its sources. Once released it
/// never changes, since stored features are comparable only under the codebook that made them.
static BUILTIN: &[u8] = include_bytes!("resnet50.codebook");

pub(super) struct Loaded {
    pub network: Network,
    pub file: ModelFile,
    reduction: Reduction,
}

/// A failure is not kept, so that a later call tries again.
pub(super) type Lazy = Shared<Option<Arc<Loaded>>>;

impl Engine {
    /// Loads the network now, so that a fault in it shows at once. Under `delg` with nothing said of a
    /// network, the caller may bring only DELF files or maps, and the first image loads it.
    pub(super) fn with_network(mut self) -> Result<Self> {
        if !self.sees_colour() {
            return Ok(self);
        }
        let default = NetworkOptions::default().model;
        let name =
            HubName::of(&self.config.network.model).filter(|&name| Some(name) == HubName::of(&default));
        // From here on, the configuration names the very weights that are used, for galleries and heads to record.
        self.config.network.model = match name {
            Some(name) if self.config.profile == Profile::Delg => name.to_string().into(),
            _ => self.loaded()?.file.name.clone(),
        };
        Ok(self)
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

    fn load(&self) -> Result<Loaded> {
        let Config { network: options, onnx, dense, profile, pooling, .. } = &self.config;
        let file = ModelFile::locate(options)?;
        let (path, bytes, local) = (&file.path, file.read()?, *profile == Profile::Delg);
        // The weights are held as floats, as a graph, as its file, and packed.
        let _claim = crate::memory::claim(5 * bytes.len(), "the network")?;
        let network = match file.is_onnx() {
            true => Network::onnx((path, bytes), (onnx, dense.field()), options, local),
            false => Network::builtin(&bytes, options, local, (pooling.layers, self.dense.head())),
        };
        let network = network
            .map_err(|error| if *path == options.model { error } else { error.about(path.display()) })?;

        ensure!(
            self.dense.head().is_none_or(|head| u64::from_str_radix(&head.description.backbone, 16)
                .is_ok_and(|own| Space::is_same_network(own, network.weights))),
            Config,
            "the head was trained on another network or stage; leave [network] out, or name a copy of its own"
        );
        let (wanted, found) = (pooling.layers, network.layers());
        ensure!(
            wanted == found,
            Config,
            "pooling.layers is {wanted}, and this network gives {found}; only a ResNet gives more than one"
        );
        Ok(Loaded { reduction: self.reduction_for(&network, pooling)?, network, file })
    }

    pub(super) fn reduction_for(&self, network: &Network, pooling: &PoolingOptions) -> Result<Reduction> {
        let (dense, mut reduction) = (&self.config.dense, self.reduction.clone());
        ensure!(
            reduction
                .whitening
                .network
                .is_none_or(|learned| Space::is_same_network(learned, network.weights)),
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
        let Loaded { network, reduction, .. } = &*self.loaded()?;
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
            let foreground = camera
                .as_ref()
                .map(|camera| camera.view(self.cpu, image, Role::Gallery))
                .transpose()?
                .flatten();
            let (features, harvest) = self.extract_with_network(workers, image, foreground.as_ref())?;
            job(features, harvest).inspect(|_| progress())
        };
        self.pool.run(|workers| {
            with_readable(workers, &Resolver::new(self), placed("batch", entries), |_| {
                each(workers, "batch", entries, |workers, _, entry| {
                    with_image("image", Some(entry), |image| of_image(workers, image))
                })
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
        let loaded = self.loaded()?;
        ensure!(!loaded.file.is_onnx(), Config, "an ONNX file does not tell its field; give its layers");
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
