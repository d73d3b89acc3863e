//! Extracting once for several configurations.

use std::sync::Arc;

use super::{Config, Engine, Entry};
use crate::describe::PoolingOptions;
use crate::error::Result;
use crate::features::{Features, Space};

/// An image's features, with a global descriptor for each way of pooling.
pub struct Variants {
    features: Arc<Features>,
    globals: Vec<(Space, Vec<f32>)>,
}

impl Variants {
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
        let Self {
            profile, threads, codebook, head, extract, dense, network, onnx, camera, mut pooling, ..
        } = self.clone();
        // Any other than the default pools a transformer's patches, and not its class token.
        if !pooling.is_default() {
            pooling = PoolingOptions {
                methods: vec![crate::Pooling::Spoc],
                layers: pooling.layers,
                ..PoolingOptions::default()
            };
        }
        Self { threads, codebook, head, extract, dense, network, onnx, camera, pooling, ..Self::of(profile) }
    }
}

impl Engine {
    /// For an engine of [`Config::extraction`]: the entries' features under each of the `poolings` of the configurations that gave it.
    #[cfg_attr(not(feature = "network"), expect(unused_variables))]
    pub fn extract_variants(
        &self,
        entries: &[Entry],
        poolings: &[PoolingOptions],
        progress: impl Fn() + Sync,
    ) -> Result<Vec<Variants>> {
        #[cfg(feature = "network")]
        if self.sees_colour() && !self.config.pooling.is_default() {
            let network = &self.loaded()?.network;
            let reductions = poolings
                .iter()
                .map(|pooling| self.reduction_for(network, pooling))
                .collect::<Result<Vec<_>>>()?;
            return self.each_harvest(entries, progress, |features, harvest| {
                let pooled = |(options, reduction): (_, &crate::extract::Reduction)| {
                    Ok((
                        reduction.space,
                        harvest
                            .global(crate::describe::Pooler { options, ..self.dense.pooler() }, reduction)?,
                    ))
                };
                Ok(Variants {
                    features: features.into(),
                    globals: poolings.iter().zip(&reductions).map(pooled).collect::<Result<_>>()?,
                })
            });
        }
        Ok(self
            .extract_all(entries, crate::image::Role::Gallery, progress)?
            .into_iter()
            .map(|features| Variants { features, globals: Vec::new() })
            .collect())
    }
}
