//! An engine's ways from entries and maps to features.

use std::sync::Arc;
use std::time::Duration;

use super::batch::each_readable;
use super::resolve::Resolver;
use super::{Engine, Entry};
use crate::error::Result;
use crate::extract::Extractor;
use crate::extract::dense::Level;
use crate::features::Features;
use crate::image::Role;

impl Engine {
    /// The features of one entry, as a gallery would keep them.
    pub fn extract(&self, entry: &Entry) -> Result<Arc<Features>> {
        let features = self.pool.run(|workers| Resolver::new(self).features(workers, entry, Role::Gallery));
        features.map_err(|error| entry.blame("entry", error))
    }

    /// The features of many entries, spread over the threads. `progress` is called for each that is done. The error names
    /// every entry that cannot be read.
    pub fn extract_all(
        &self,
        entries: &[Entry],
        role: Role,
        progress: impl Fn() + Sync,
    ) -> Result<Vec<Arc<Features>>> {
        self.each_entry("batch", entries, |workers, resolver, _, entry| {
            resolver.features(workers, entry, role).inspect(|_| progress())
        })
    }

    /// The features of each entry that can be read, and an error for each of the others.
    pub fn extract_each(
        &self,
        entries: &[Entry],
        role: Role,
        progress: impl Fn() + Sync,
    ) -> Result<Vec<Result<Arc<Features>>>> {
        each_readable(self, entries, progress, |workers, resolver, entry| {
            resolver.features(workers, entry, role)
        })
    }

    /// The features of an image of this width and height, from the maps that the caller's network made of it.
    pub fn extract_maps(&self, levels: &[Level], size: [usize; 2]) -> Result<Arc<Features>> {
        self.encoder.encode(self.dense.extract(levels, size)?.into())
    }

    /// An entry's built-in features, with the global descriptor and the tokens that the caller's network gave for its image. The
    /// engine's own network does not run.
    pub fn attach(&self, entry: &Entry, network: &Features) -> Result<Arc<Features>> {
        let builtin = self.pool.run(|workers| {
            let resolver = Resolver::new(self);
            resolver.with_image(entry, |image| match image {
                Some(image) => {
                    self.sift.extract(workers, image, resolver.foreground(image, Role::Gallery)?.as_ref())
                }
                None => resolver.features(workers, entry, Role::Gallery).map(Arc::unwrap_or_clone),
            })
        });
        self.encoder
            .encode(builtin.map_err(|error| entry.blame("entry", error))?.with_network(network)?.into())
    }

    /// The time spent inside the network. Images that ran side by side each count in full.
    pub fn time_in_network(&self) -> Duration {
        self.extractor.time_in_network()
    }

    /// What each cell of the configured network's map sees.
    #[cfg(feature = "network")]
    pub fn receptive_field(&self) -> Result<crate::ReceptiveField> {
        let advice = "this profile has no network; give its layers, or profile delg, hybrid or places";
        crate::error::ensure!(self.config.profile.runs_network(), Config, "{advice}");
        self.model.receptive_field()
    }
}
