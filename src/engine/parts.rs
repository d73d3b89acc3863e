//! The parts of the main path that a configuration picks. The toolbox may then replace some of them.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Config, Profile};
use crate::error::{Error, Result, ensure, unless_smallest};
use crate::extract::dense::{Attention, Gem, TOKEN_CODEBOOK};
use crate::extract::{Dense, Encoder, NetworkOptions, Reduction, Unencoded};
use crate::gallery::Files;
use crate::index::{Asmk, Codebook, Cosine, Whitening};
use crate::matching::TreeSearch;
use crate::pipeline::Pipeline;
use crate::simd::Cpu;
use crate::verify::{Geometric, Verifier};

pub(super) struct Parts {
    pub codebook: Arc<Codebook>,
    pub dense: Dense,
    pub encoder: Arc<dyn Encoder>,
    pub pipeline: Pipeline,
}

impl Parts {
    pub fn new(cpu: Cpu, config: &Config, files: &Files) -> Result<Self> {
        let (codebook, reduction) =
            read_codebook(cpu, config, &files.codebook).map_err(blame("codebook", &config.codebook))?;
        let codebook = Arc::new(codebook);
        let attention = (!files.attention.is_empty()).then(|| Attention::from_bytes(&files.attention));
        let pooler = Arc::new(Gem { cpu, power: config.dense.gem_power as f32 });
        let dense = Dense {
            options: config.dense.clone(),
            max_features: config.extract.max_features,
            attention: attention.transpose().map_err(blame("dense.attention", &config.dense.attention))?,
            reduction: reduction.for_pooler(&*pooler),
            pooler,
        };
        Ok(Self { pipeline: pipeline(cpu, config, &codebook), codebook, dense, encoder: Arc::new(Unencoded) })
    }
}

pub(super) fn pipeline(cpu: Cpu, config: &Config, codebook: &Arc<Codebook>) -> Pipeline {
    let scorer = Asmk::shared(cpu, codebook, Arc::new(Cosine(cpu)), config.global_weight as f32);
    Pipeline {
        shortlist: config.shortlist,
        extends_shortlist: config.extend_shortlist,
        ..Pipeline::new(scorer, verifier(cpu, config, None))
    }
}

pub(super) fn verifier(cpu: Cpu, config: &Config, tree: Option<TreeSearch>) -> Arc<dyn Verifier> {
    Arc::new(Geometric { cpu, frames: config.verify.clone(), delf: config.delf.clone(), tree })
}

/// A file holds the codebook of built-in features or that of a network's. The other is then the default.
fn read_codebook(cpu: Cpu, config: &Config, file: &[u8]) -> Result<(Codebook, Reduction)> {
    let builtin = || {
        unless_smallest!("search an export that lacks the codebook of built-in features");
        Codebook::from_bytes(cpu, Codebook::builtin_file())
    };
    if file.is_empty() {
        return Ok((builtin()?, default_reduction(config)?));
    } else if Whitening::is_file(file) {
        return Ok((builtin()?, Reduction::new(Whitening::from_bytes(file)?)));
    }
    ensure!(
        config.profile != Profile::Delg,
        Config,
        "not a PCA codebook, which profile delg needs; learn one under that profile"
    );
    Ok((Codebook::from_bytes(cpu, file)?, default_reduction(config)?))
}

/// Under `places` with its own model, a caller's maps are taken to be that model's.
fn default_reduction(config: &Config) -> Result<Reduction> {
    let applies = config.profile == Profile::Places && config.network.has_model_of(&NetworkOptions::global());
    let builtin = (applies && !cfg!(smallest)).then(|| Whitening::from_bytes(TOKEN_CODEBOOK)).transpose()?;
    Ok(builtin
        .and_then(|builtin| Reduction::of_builtin(builtin, config.dense.dimensions))
        .unwrap_or_default())
}

/// Puts a key of the configuration before an error, with its path if that is set.
pub(super) fn blame(key: &str, path: &Option<PathBuf>) -> impl Fn(Error) -> Error {
    move |error| match path {
        Some(path) => error.about_file(key, path),
        None => error.about(key),
    }
}

/// The extractor of a profile with a network, in a build that runs none.
#[cfg(not(feature = "network"))]
pub(super) struct NoNetwork;

#[cfg(not(feature = "network"))]
impl crate::extract::Extractor for NoNetwork {
    fn extract(
        &self,
        _: crate::runtime::workers::Workers,
        _: &crate::image::Image,
        _: Option<&crate::image::Foreground>,
    ) -> Result<crate::Features> {
        Err(crate::error::error!(
            Config,
            "this build runs no network; pass features, or maps to hz_maps_extract and hz_features_attach"
        ))
    }
}
