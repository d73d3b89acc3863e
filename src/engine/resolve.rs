//! From entries to their features, by way of the cache.

use std::sync::{Arc, Mutex, PoisonError};

use super::cache::{Origin, Visit};
use super::entry::{content_hash, delf_hash};
use super::files::{OpenFile, Stamp};
use super::{Engine, Entry, delf};
use crate::error::{Result, ensure};
use crate::features::Features;
use crate::image::{Image, Source};
use crate::workers::Workers;

/// Features, and their origin if the cache has something to learn from it.
type Resolved = (Arc<Features>, Option<Origin>);

/// One call's way to features. When it is dropped, even by a failing call, the cache is offered the
/// gallery entries that it extracted.
pub(super) struct Resolver<'a> {
    engine: &'a Engine,
    cache: Visit<'a>,
    offers: Mutex<Vec<(Origin, Arc<Features>)>>,
}

impl<'a> Resolver<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self { engine, cache: engine.cache.visit(), offers: Mutex::default() }
    }

    /// Features that are not worth keeping: most queries come once.
    pub fn query(&self, workers: Workers, entry: &Entry) -> Result<Arc<Features>> {
        Ok(self.resolve(workers, entry)?.0)
    }

    pub fn gallery(&self, workers: Workers, entry: &Entry) -> Result<Arc<Features>> {
        let (features, origin) = self.resolve(workers, entry)?;
        if let Some(origin) = origin {
            self.offers.lock().unwrap_or_else(PoisonError::into_inner).push((origin, features.clone()));
        }
        Ok(features)
    }

    fn resolve(&self, workers: Workers, entry: &Entry) -> Result<Resolved> {
        match entry {
            Entry::Features(features) => Ok((features.clone(), None)),
            Entry::Image(image) => self.by_content(workers, image, None),
            // Two files make this entry, so no one stamp can stand for it.
            Entry::Path(path) if delf::is_delf(path) => {
                let [local, global] = delf::read(path)?;
                self.cached(Origin { hash: delf_hash(&local, &global), stamp: None }, || {
                    Features::from_delf(&local, &global)
                })
            }
            Entry::Path(path) => {
                let file = OpenFile::new(path)?;
                let stamp = file.stamp();
                match stamp.and_then(|stamp| self.cache.by_stamp(&stamp)) {
                    Some(features) => Ok((features, None)),
                    None => self.by_content(workers, &Source::Encoded(&file.read()?).into(), stamp),
                }
            }
        }
    }

    fn by_content(&self, workers: Workers, image: &Image, stamp: Option<Stamp>) -> Result<Resolved> {
        self.cached(Origin { hash: content_hash(image), stamp }, || match image.source {
            Source::Encoded(bytes) if Features::is_file(bytes) => {
                let as_it_is = image.region.is_none() && image.quarter_turns == 0;
                ensure!(as_it_is, Argument, "a features file cannot take a region or a rotation");
                Features::from_bytes(bytes)
            }
            _ => self.engine.extract_image(workers, image),
        })
    }

    fn cached(&self, origin: Origin, make: impl FnOnce() -> Result<Features>) -> Result<Resolved> {
        match self.cache.by_hash(origin.hash) {
            Some(features) => Ok((features, origin.stamp.map(|_| origin))),
            None => Ok((Arc::new(make()?), Some(origin))),
        }
    }
}

impl Drop for Resolver<'_> {
    fn drop(&mut self) {
        self.cache.offer(std::mem::take(self.offers.get_mut().unwrap_or_else(PoisonError::into_inner)));
    }
}
