//! What an engine gives to the training of a head, and takes back from it.

use std::sync::Arc;

use ndarray::Array3;

use super::{Config, Engine, Entry, Files};
use crate::error::{Result, error};
use crate::extract::head::{Block, Plain};
use crate::features::Features;

impl Engine {
    /// What `job` makes of each image's features and of the maps that its global descriptor is pooled from, the
    /// deepest last. A blank image has none. `progress` hears of each image.
    pub fn extract_with_maps<T: Send>(
        &self,
        entries: &[Entry],
        progress: impl Fn() + Sync,
        job: impl Fn(Features, &[Array3<f32>]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.each_harvest(entries, progress, |features, harvest| {
            job(features, harvest.maps.first().map_or(&[], Vec::as_slice))
        })
    }

    /// As a head's description has it.
    pub fn backbone_hash(&self) -> Result<String> {
        Ok(format!("{:016x}", self.loaded()?.network.weights))
    }

    /// The blocks of the ResNet's stage that gives the map.
    pub fn last_stage(&self) -> Result<Vec<Block>> {
        crate::extract::last_stage(&self.loaded()?.file.read()?, &self.config.network)
    }

    /// An engine under other keys and the head that has these bytes.
    pub fn of_head(head: Vec<u8>, keys: toml::Table) -> Result<Self> {
        let config = Config::under(&crate::extract::head::Head::from_bytes(&head)?, keys)?;
        Self::with_files(config.clone(), Files { attention: head.into(), ..Files::named_by(&config)? })
    }

    pub fn head(&self) -> Option<&crate::extract::head::Head> {
        self.dense.head()
    }

    /// Features of the head's backbone, with the head's embedding of their tiles as the global descriptor.
    pub fn embedded(&self, features: &Features, tiles: &Plain) -> Result<Arc<Features>> {
        let head = self.head().ok_or_else(|| error!(Config, "no head is set"))?;
        Ok(Features {
            global: head.apply(tiles)?.1.to_vec(),
            network: Some(self.reduction.space),
            ..features.clone()
        }
        .into())
    }
}
