//! What an engine gives to the training of a head, and takes back from it.

use std::sync::Arc;

use ndarray::Array3;

use super::Toolbox;
use crate::engine::camera::with_image;
use crate::engine::{Config, Engine, Entry, Overrides, setup};
use crate::error::{Result, error};
use crate::extract::dense::DenseCandidates;
use crate::extract::network::resnet::{Naming, blocks};
use crate::extract::weights::Weights;
use crate::features::Features;
use crate::gallery::Files;
use crate::image::Role;
use crate::toolbox::head::{Block, Head, Plain};

#[doc(hidden)]
impl<'a> Toolbox<'a> {
    /// What `job` makes of each image's features and of the maps that its global descriptor is pooled from, the
    /// deepest last. A blank image has none. `progress` is called for each image.
    pub fn extract_with_maps<T: Send>(
        self,
        entries: &[Entry],
        progress: impl Fn() + Sync,
        job: impl Fn(Features, &[Array3<f32>]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.with_candidates(entries, progress, |features, candidates| {
            job(features, candidates.maps.first().map_or(&[], Vec::as_slice))
        })
    }

    /// The same, with all that the network gave.
    pub(super) fn with_candidates<T: Send>(
        self,
        entries: &[Entry],
        progress: impl Fn() + Sync,
        job: impl Fn(Features, DenseCandidates) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.engine.each_entry("batch", entries, |workers, resolver, _, entry| {
            with_image("image", Some(entry), |image| {
                let image = image.expect("there is an entry");
                let foreground = resolver.foreground(image, Role::Gallery)?;
                let (features, candidates) =
                    self.engine.model.extract_with_maps(workers, image, foreground.as_ref())?;
                self.engine.pipeline.scorer.prepare_entry(workers, &features);
                job(features, candidates).inspect(|_| progress())
            })
        })
    }

    /// The hash of the network's weights.
    pub fn backbone_hash(self) -> Result<u64> {
        Ok(self.engine.model.loaded()?.network.weights)
    }

    /// The blocks of the ResNet's stage that gives the map.
    pub fn last_stage(self) -> Result<Vec<Block>> {
        let file = self.engine.model.loaded()?.file.read()?;
        let options = &self.engine.config.network;
        let weights = Weights::new(&file)?;
        let naming = Naming::of(&weights)
            .ok_or_else(|| error!(Config, "only the last stage of a ResNet can be trained"))?;
        blocks(&weights, naming, options.stage - 1, options)
    }

    /// An engine under the head that has these bytes.
    pub fn engine_of_head(head: Vec<u8>, overrides: Overrides) -> Result<Engine> {
        let config = Config::under(Head::brought_by(&head)?, overrides)?;
        Engine::with_files(
            config.clone(),
            Files { attention: head.into(), ..setup::files_named_by(&config)? },
        )
    }

    pub fn head(self) -> Option<&'a Head> {
        self.engine.toolbox.head.as_deref()
    }

    /// Features of the head's backbone, with the head's embedding of their tiles as the global descriptor.
    pub fn embedded(self, features: &Features, tiles: &Plain) -> Result<Arc<Features>> {
        let head = self.head().ok_or_else(|| error!(Config, "no head is set"))?;
        let global = head.apply(tiles)?.1.to_vec();
        let network = Some(self.engine.dense.reduction.space);
        Ok(Features { global, network, ..features.clone() }.into())
    }
}
