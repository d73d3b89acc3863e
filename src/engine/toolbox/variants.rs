//! Extracting once for several configurations.

use std::sync::Arc;

use super::Toolbox;
use crate::engine::{Config, Entry};
use crate::error::Result;
use crate::features::{Features, Space};
use crate::toolbox::{Pooling, PoolingOptions};

/// An image's features, with a global descriptor for each way of pooling.
pub struct Variants {
    features: Arc<Features>,
    globals: Vec<(Space, Vec<f32>)>,
}

impl Variants {
    /// The features under the pooling with this index.
    pub fn get(&self, pooling: usize) -> Arc<Features> {
        match self.globals.get(pooling) {
            Some((space, global)) => {
                Features { network: Some(*space), global: global.clone(), ..(*self.features).clone() }.into()
            }
            None => self.features.clone(),
        }
    }
}

impl Config {
    /// The configuration that extracts for this one, and for all others that give the same.
    pub fn extraction(&self) -> Self {
        // Any other than the default pools a transformer's patches, and not its class token.
        let pooling = match self.pooling.is_default() {
            true => PoolingOptions::default(),
            false => PoolingOptions {
                methods: vec![Pooling::Spoc],
                layers: self.pooling.layers,
                ..PoolingOptions::default()
            },
        };
        let Self { threads, detail, codebook, head, extract, dense, network, onnx, camera, .. } =
            self.clone();
        let own = Self { threads, detail, codebook, head, camera, pooling, ..Self::of(self.profile) };
        Self { extract, dense, network, onnx, ..own }
    }
}

impl Toolbox<'_> {
    /// The entries' features under each of the `poolings`. The engine is made of [`Config::extraction`], which the
    /// configurations with those poolings share.
    #[cfg_attr(not(feature = "network"), expect(unused_variables))]
    pub fn extract_variants(
        self,
        entries: &[Entry],
        poolings: &[PoolingOptions],
        progress: impl Fn() + Sync,
    ) -> Result<Vec<Variants>> {
        #[cfg(feature = "network")]
        if self.engine.config.profile.runs_network() && !self.engine.config.pooling.is_default() {
            let crate::Engine { cpu, config, model, .. } = self.engine;
            let network = &model.loaded()?.network;
            let poolers: Vec<_> =
                poolings.iter().map(|own| super::poolings(*cpu, config, own.clone())).collect();
            let reductions =
                poolers.iter().map(|own| model.reduction_for(network, own)).collect::<Result<Vec<_>>>()?;
            return self.with_candidates(entries, progress, |features, candidates| {
                let globals = poolers
                    .iter()
                    .zip(&reductions)
                    .map(|(pooler, reduction)| Ok((reduction.space, candidates.global(pooler, reduction)?)));
                Ok(Variants { features: features.into(), globals: globals.collect::<Result<_>>()? })
            });
        }
        Ok(self
            .engine
            .extract_all(entries, crate::image::Role::Gallery, progress)?
            .into_iter()
            .map(|features| Variants { features, globals: Vec::new() })
            .collect())
    }
}
