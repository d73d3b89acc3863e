//! From entries to their features, by way of the cache.

use std::sync::{Arc, Mutex, PoisonError};

use twox_hash::XxHash3_128;

use super::cache::{Origin, Visit};
use super::entry::{content_hash, delf_hash};
use super::headers::check_header;
use super::kinds::is_delf;
use super::{Engine, Entry, Profile, delf};
use crate::error::{Result, ensure};
use crate::features::{Features, Listed, Signer};
use crate::gallery::Provenance;
use crate::image::{Camera, Detail, Foreground, Image, Role, Source};
use crate::index::Query;
use crate::runtime::files::{OpenFile, Stamp};
use crate::runtime::workers::Workers;

/// An entry, and its origin if the cache has something to learn from it.
type Resolved = (Listed, Option<Origin>);

/// One call's way to features. When it is dropped, even by a failing call, the cache is offered the
/// gallery entries that it extracted.
pub(super) struct Resolver<'a> {
    engine: &'a Engine,
    cache: Visit<'a>,
    camera: Option<Arc<Camera>>,
    offers: Mutex<Vec<(Origin, Listed)>>,
}

impl<'a> Resolver<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self { engine, cache: engine.cache.visit(), camera: engine.camera.get(), offers: Mutex::default() }
    }

    /// Features that are not worth keeping: most queries come once.
    pub fn features(&self, workers: Workers, entry: &Entry, role: Role) -> Result<Arc<Features>> {
        self.resolve(workers, entry, role, false).map(|(listed, _)| whole(listed))
    }

    /// An entry as the pipeline takes a query.
    pub fn query(&self, workers: Workers, entry: &Entry) -> Result<Query> {
        let features = self.features(workers, entry, Role::Query)?;
        let pipeline = &self.engine.pipeline;
        pipeline.scoring_time.time(|| pipeline.scorer.prepare_query(workers, features))
    }

    /// Lends an entry's image to a job; `None` if it has features only.
    pub fn with_image<T>(&self, entry: &Entry, job: impl FnOnce(Option<&Image>) -> Result<T>) -> Result<T> {
        let bytes;
        let image = match entry {
            Entry::Image(image) => Some(*image),
            Entry::Path(path) if !is_delf(path) => {
                let file = OpenFile::new(path)?;
                check_header(&file)?;
                bytes = file.read()?;
                Some(Source::Encoded(&bytes).into())
            }
            _ => None,
        };
        job(image
            .as_ref()
            .filter(|image| !matches!(image.source, Source::Encoded(bytes) if Features::is_file(bytes))))
    }

    /// What the cache has of a gallery file that it knows by its stamp.
    pub fn cached(&self, file: &OpenFile) -> Option<Listed> {
        self.cache.by_stamp(&self.stamp(file, Role::Gallery)?)
    }

    /// The same image has other features in other detail, under another camera, and in another role before it. Galleries store
    /// salted hashes, so an entry from before features had pictures counts as changed, and enrolling it again gives it one.
    fn salt(&self, role: Role) -> u64 {
        let extraction = match (self.engine.config.profile, self.engine.config.detail) {
            (Profile::Delg, _) => 0,
            (_, Detail::Standard) => 2,
            (_, Detail::Full) => 4,
        };
        extraction ^ self.camera.as_ref().map_or(0, |camera| camera.hash ^ u64::from(role == Role::Query))
    }

    fn stamp(&self, file: &OpenFile, role: Role) -> Option<Stamp> {
        file.stamp().map(|stamp| stamp.map(|part| part ^ self.salt(role)))
    }

    /// A gallery entry's features, which are worth keeping.
    pub fn gallery(&self, workers: Workers, entry: &Entry) -> Result<Arc<Features>> {
        self.listed(workers, entry, false).map(whole)
    }

    /// The same or, where that is all that the cache has and it `may_be_brief`, what the shortlist needs.
    pub fn listed(&self, workers: Workers, entry: &Entry, may_be_brief: bool) -> Result<Listed> {
        let (listed, origin) = self.resolve(workers, entry, Role::Gallery, may_be_brief)?;
        if let Some(origin) = origin {
            self.offers.lock().unwrap_or_else(PoisonError::into_inner).push((origin, listed.clone()));
        }
        Ok(listed)
    }

    /// `None` if the entry is the one that is `known`, which for a file its stamp may tell without reading it.
    pub fn unless_known(
        &self,
        workers: Workers,
        entry: &Entry,
        known: Option<Provenance>,
    ) -> Result<Option<(Arc<Features>, Provenance)>> {
        let Provenance { content, stamp } = known.unwrap_or_default();
        let hashed = |stamp: &Stamp| XxHash3_128::oneshot(bytemuck::bytes_of(stamp));
        let by_stamp = |found: &Stamp| (hashed(found) == stamp).then_some(None);
        self.visit(workers, entry, Role::Gallery, by_stamp, |origin, make| {
            let found = origin.map(|Origin { hash, stamp }| Provenance {
                content: hash,
                stamp: stamp.as_ref().map_or(0, hashed),
            });
            if found.is_some_and(|found| found.content == content) {
                return Ok(None);
            }
            Ok(Some((make()?, found.unwrap_or_default())))
        })
    }

    fn resolve(&self, workers: Workers, entry: &Entry, role: Role, may_be_brief: bool) -> Result<Resolved> {
        let is_enough = |listed: &Listed| may_be_brief || listed.whole().is_some();
        let by_stamp =
            |stamp: &Stamp| self.cache.by_stamp(stamp).filter(is_enough).map(|listed| (listed, None));
        self.visit(workers, entry, role, by_stamp, |origin, make| {
            match origin.and_then(|origin| self.cache.by_hash(origin.hash)).filter(is_enough) {
                Some(listed) => Ok((listed, origin.filter(|origin| origin.stamp.is_some()))),
                None => Ok((Listed::Whole(make()?), origin)),
            }
        })
    }

    /// Offers a file's stamp to `by_stamp`. Failing that, gives `by_content` the entry's origin, unless it
    /// is features already, and a way to make its features.
    fn visit<T>(
        &self,
        workers: Workers,
        entry: &Entry,
        role: Role,
        by_stamp: impl FnOnce(&Stamp) -> Option<T>,
        by_content: impl FnOnce(Option<Origin>, &dyn Fn() -> Result<Arc<Features>>) -> Result<T>,
    ) -> Result<T> {
        let (bytes, encoded);
        let (image, stamp) = match entry {
            Entry::Features(features) => {
                return by_content(None, &|| self.engine.encoder.encode(features.clone()));
            }
            Entry::Image(image) => (image, None),
            // Two files make this entry, so no one stamp can stand for it.
            Entry::Path(path) if is_delf(path) => {
                let [local, global] = delf::read(path)?;
                let origin = Origin { hash: delf_hash(&local, &global), stamp: None };
                return by_content(Some(origin), &|| {
                    self.engine.encoder.encode(Features::from_delf(&local, &global)?.into())
                });
            }
            Entry::Path(path) => {
                let file = OpenFile::new(path)?;
                let stamp = self.stamp(&file, role);
                if let Some(found) = stamp.as_ref().and_then(by_stamp) {
                    return Ok(found);
                }
                check_header(&file)?;
                bytes = file.read()?;
                encoded = Source::Encoded(&bytes).into();
                (&encoded, stamp)
            }
        };
        by_content(Some(Origin { hash: content_hash(image) ^ u128::from(self.salt(role)), stamp }), &|| {
            self.engine.encoder.encode(self.extract(workers, image, role)?.into())
        })
    }

    fn extract(&self, workers: Workers, image: &Image, role: Role) -> Result<Features> {
        match image.source {
            Source::Encoded(bytes) if Features::is_file(bytes) => {
                let as_it_is = image.region.is_none() && image.quarter_turns == 0;
                ensure!(as_it_is, Argument, "a features file cannot take a region or a rotation");
                let _claim = crate::runtime::memory::claim(2 * bytes.len(), "the features")?;
                Features::from_bytes(bytes)
            }
            _ => {
                let features =
                    self.engine.extractor.extract(workers, image, self.foreground(image, role)?.as_ref())?;
                let scorer = self.engine.pipeline.scorer.clone();
                let sign = move |features: &Features| scorer.prepare_entry(Workers::INLINE, features);
                Ok(Features {
                    signer: Signer((role == Role::Gallery).then(|| Arc::new(sign) as _)),
                    ..features
                })
            }
        }
    }

    /// What the camera sees of an image.
    pub fn foreground(&self, image: &Image, role: Role) -> Result<Option<Foreground<'_>>> {
        self.camera.as_ref().map_or(Ok(None), |camera| camera.view(self.engine.cpu, image, role))
    }
}

impl Drop for Resolver<'_> {
    fn drop(&mut self) {
        let brief = |listed: &Listed| {
            listed
                .whole()
                .inspect(|features| self.engine.pipeline.scorer.prepare_entry(Workers::INLINE, features));
            listed.brief()
        };
        self.cache
            .offer(std::mem::take(self.offers.get_mut().unwrap_or_else(PoisonError::into_inner)), &brief);
    }
}

fn whole(listed: Listed) -> Arc<Features> {
    listed.whole().expect("no brief was asked for").clone()
}
