//! The extractor of the profiles `delg`, `hybrid` and `places`: a network that is found, loaded once and paired with its codebook.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::locate::ModelFile;
use super::pyramid::Network;
use super::runtime::apart;
use super::{HubName, NetworkOptions, OnnxOptions};
use crate::error::{Error, Result, ensure};
use crate::extract::dense::{DenseCandidates, Pooler, TOKEN_CODEBOOK};
use crate::extract::{Dense, Extractor, ReceptiveField, Reduction, Sift};
use crate::features::{Features, Space};
use crate::image::{Foreground, Image};
use crate::index::Whitening;
use crate::runtime::memory;
use crate::runtime::process::Shared;
use crate::runtime::workers::Workers;
use crate::simd::Cpu;

/// For the default ResNet-50, by `make codebook`; `docs/networks.md` names its sources. Once released it
/// never changes, since stored features are comparable only under the codebook that made them.
static BUILTIN: &[u8] = include_bytes!("resnet50.codebook");

/// Where the local features come from. The global descriptor is always the network's.
pub(crate) enum LocalFeatures {
    Cells,
    Sift(Arc<Sift>),
    /// Built-in features, with the cells as their tokens.
    SiftAndTokens(Arc<Sift>),
}

pub(crate) struct Model {
    pub cpu: Cpu,
    pub options: NetworkOptions,
    pub onnx: OnnxOptions,
    pub dense: Arc<Dense>,
    pub local: LocalFeatures,
    /// A failure is not kept, so that a later call tries again.
    pub loaded: Shared<Option<Arc<Loaded>>>,
}

pub(crate) struct Loaded {
    pub network: Network,
    pub file: ModelFile,
    reduction: Reduction,
}

impl Extractor for Model {
    fn extract(&self, workers: Workers, image: &Image, foreground: Option<&Foreground>) -> Result<Features> {
        Ok(self.extract_with_maps(workers, image, foreground)?.0)
    }

    fn time_in_network(&self) -> Duration {
        self.loaded.lock().as_ref().map(|loaded| loaded.network.runtime.clock.spent()).unwrap_or_default()
    }
}

impl Model {
    /// The name of the very weights in use. The network is loaded for that, so that a fault in it shows at once. Only
    /// the defaults of `delg` and `places` wait for the first image, since the caller may bring nothing but DELF files or maps.
    pub fn resolve_name(&self) -> Result<PathBuf> {
        let waits = match self.local {
            LocalFeatures::Cells => self.options.has_model_of(&NetworkOptions::default()),
            LocalFeatures::Sift(_) => false,
            LocalFeatures::SiftAndTokens(_) => self.options.has_model_of(&NetworkOptions::global()),
        };
        match HubName::of(&self.options.model).filter(|_| waits) {
            Some(name) => Ok(name.to_string().into()),
            None => Ok(self.loaded()?.file.name.clone()),
        }
    }

    pub fn loaded(&self) -> Result<Arc<Loaded>> {
        let mut slot = self.loaded.lock();
        if let Some(loaded) = &*slot {
            return Ok(loaded.clone());
        }
        let loaded =
            apart(|| self.load()).map_err(|error| error.about_file("network.model", &self.options.model));
        Ok(slot.insert(Arc::new(loaded.map_err(Error::general)?)).clone())
    }

    fn load(&self) -> Result<Loaded> {
        let file = ModelFile::locate(&self.options)?;
        let bytes = file.read()?;
        // The weights are held as floats, as a graph, as its file, and packed.
        let _claim = memory::claim(5 * bytes.len(), "the network")?;
        let pooler = &*self.dense.pooler;
        let local = !matches!(self.local, LocalFeatures::Sift(_));
        // Tokens cover the whole image, as the features beside them do.
        let skip_flat = self.options.skip_flat && matches!(self.local, LocalFeatures::Cells);
        let options = NetworkOptions { skip_flat, ..self.options.clone() };
        let network = match file.is_onnx() {
            true => {
                Network::onnx((&file.path, bytes), (&self.onnx, self.dense.options.field()), &options, local)
            }
            false => Network::builtin(&bytes, &options, local, pooler),
        }
        .map_err(|error| {
            if file.path == self.options.model { error } else { error.about(file.path.display()) }
        })?;
        pooler.check_network(network.weights)?;
        let (wanted, found) = (pooler.layers(), network.layers());
        ensure!(
            wanted == found,
            Config,
            "pooling.layers is {wanted}, and this network gives {found}; only a ResNet gives more than one"
        );
        Ok(Loaded { reduction: self.reduction_for(&network, pooler)?, network, file })
    }

    /// The configured codebook or, for lack of one, the built-in one if it is of this network.
    pub fn reduction_for(&self, network: &Network, pooler: &dyn Pooler) -> Result<Reduction> {
        let mut reduction = self.dense.reduction.clone();
        ensure!(
            reduction
                .whitening
                .network
                .is_none_or(|learned| Space::is_same_network(learned, network.weights)),
            Config,
            "the codebook was learned from another network or stage; run `hz codebook` under this configuration"
        );
        if reduction.hash == 0 {
            let builtin = self.builtin_whitening(network, pooler)?;
            reduction = Reduction::of_builtin(builtin, self.dense.options.dimensions).unwrap_or(reduction);
        }
        reduction.space.weights = network.weights;
        Ok(reduction.for_pooler(pooler))
    }

    /// It is empty for any network but the default.
    pub fn builtin_whitening(&self, network: &Network, pooler: &dyn Pooler) -> Result<Whitening> {
        let has_tokens = matches!(self.local, LocalFeatures::SiftAndTokens(_));
        let mut builtin = Whitening::from_bytes(if has_tokens { TOKEN_CODEBOOK } else { BUILTIN })?;
        builtin.global = builtin.global.filter(|_| pooler.is_gem());
        Ok(if builtin.network == Some(network.weights) { builtin } else { Whitening::default() })
    }

    /// What each cell of the map sees.
    pub fn receptive_field(&self) -> Result<ReceptiveField> {
        let loaded = self.loaded()?;
        ensure!(!loaded.file.is_onnx(), Config, "an ONNX file does not tell its field; give its layers");
        Ok(loaded.network.field())
    }

    /// An image's features, and the candidates and maps that the network gave.
    pub fn extract_with_maps(
        &self,
        workers: Workers,
        image: &Image,
        foreground: Option<&Foreground>,
    ) -> Result<(Features, DenseCandidates<'_>)> {
        let Loaded { network, reduction, .. } = &*self.loaded()?;
        let candidates = |image: &Image| {
            let mut candidates = network.candidates(self.cpu, workers, image, &self.dense)?;
            let stride_px = network.field().stride as f32;
            candidates.discard(0, |point, scale| {
                foreground.is_some_and(|view| !view.holds(point, scale * stride_px))
            });
            Ok((candidates.features(reduction)?, candidates))
        };
        let (LocalFeatures::Sift(sift) | LocalFeatures::SiftAndTokens(sift)) = &self.local else {
            return candidates(image);
        };
        let scale =
            |width, height| sift.decoding_scale(width, height).max(network.largest_scale(width, height));
        image.decoded(&scale, |image| {
            let (cells, candidates) = candidates(image)?;
            Ok((sift.extract(workers, image, foreground)?.with_network(&cells)?, candidates))
        })
    }
}
