//! An engine's ways from entries and maps to features.

use std::sync::Arc;

use super::batch::{each, each_readable};
use super::readable::{placed, with_readable};
use super::resolve::Resolver;
use super::{Engine, Entry, Profile};
use crate::error::Result;
use crate::extract::dense::Level;
use crate::features::Features;
use crate::image::{Foreground, Image, Role};
use crate::workers::Workers;

impl Engine {
    pub fn extract(&self, entry: &Entry) -> Result<Arc<Features>> {
        self.pool.run(|workers| {
            Resolver::new(self)
                .features(workers, entry, Role::Gallery)
                .map_err(|error| entry.blame("entry", error))
        })
    }

    /// The features of an image of this width and height, from the maps that the caller's network made of it.
    pub fn extract_maps(&self, levels: &[Level], size: [usize; 2]) -> Result<Arc<Features>> {
        self.summarised(self.dense.extract(levels, size, &self.reduction)?.into(), None)
    }

    #[cfg(not(feature = "network"))]
    pub fn time_in_network(&self) -> std::time::Duration {
        std::time::Duration::ZERO
    }

    pub(super) fn extract_image(
        &self,
        workers: Workers,
        image: &Image,
        foreground: Option<&Foreground>,
    ) -> Result<Features> {
        match self.config.profile {
            Profile::Builtin | Profile::Compact => {
                self.sift.extract(workers, image, foreground, &self.codebook)
            }
            #[cfg(feature = "network")]
            _ => self.extract_with_network(workers, image, foreground).map(|(features, _)| features),
            #[cfg(not(feature = "network"))]
            _ => Err(crate::error::error!(
                Config,
                "this build runs no network; pass features, or maps to hz_maps_extract"
            )),
        }
    }

    /// The features of many entries, spread over the threads. `progress` hears of each that is done.
    pub fn extract_all(
        &self,
        entries: &[Entry],
        role: Role,
        progress: impl Fn() + Sync,
    ) -> Result<Vec<Arc<Features>>> {
        self.pool.run(|workers| {
            let resolver = Resolver::new(self);
            with_readable(workers, &resolver, placed("batch", entries), |_| {
                each(workers, "batch", entries, |workers, _, entry| {
                    resolver.features(workers, entry, role).inspect(|_| progress())
                })
            })
        })
    }

    /// The same, with an error for each entry that cannot be read.
    pub fn extract_each(
        &self,
        entries: &[Entry],
        role: Role,
        progress: impl Fn() + Sync,
    ) -> Result<Vec<Result<Arc<Features>>>> {
        self.pool.run(|workers| {
            let resolver = Resolver::new(self);
            each_readable(workers, entries, &progress, |workers, entry| {
                resolver.features(workers, entry, role)
            })
        })
    }
}
