//! What a handle is: a configuration, an extractor with its codebook, threads and a cache.

mod cache;
mod camera;
mod config;
mod delf;
mod entry;
mod files;
mod gallery;
#[cfg(feature = "hub")]
mod hub;
#[cfg(feature = "network")]
mod models;
#[cfg(feature = "codecs")]
mod pictures;
mod resolve;
mod setup;
mod train;
#[cfg(feature = "network")]
mod whiten;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;

pub use config::{Config, FrameLayout, Profile};
pub use delf::{import_pca, save};
pub use entry::Entry;
pub use files::NewFile;
pub(crate) use files::load;
pub use gallery::{Enrolled, Found, Gallery};

use crate::describe::asmk::Aggregator;
use crate::describe::{Codebook, Whitening};
use crate::error::{Result, ensure};
use crate::extract::dense::{Attention, Level};
use crate::extract::{Dense, Reduction, Sift};
use crate::features::Features;
use crate::image::{Foreground, Image};
use crate::rank::{self, Candidates, Hit, PairReport, Query, Scan, Scores, Verifier};
use crate::simd::Cpu;
use crate::workers::{Pool, Workers};
use cache::Cache;
use resolve::Resolver;

const SHORTLIST: usize = 0;
const VERIFICATION: usize = 1;

/// A caller's own candidates for one query.
#[derive(Clone, Copy, Debug)]
pub struct Shortlist<'a> {
    /// One for each gallery entry; higher is better. Without them, earlier entries are better.
    pub scores: Option<&'a [f32]>,
    /// Gallery indices that are never opened or verified.
    pub junk: &'a [usize],
}

/// The files that a configuration names, or a gallery carries; empty for none.
struct Files {
    codebook: Bytes,
    attention: Bytes,
}

impl Files {
    fn named_by(config: &Config) -> Result<Self> {
        let read = |key, path: &Option<std::path::PathBuf>| {
            let not_empty = |bytes: &[u8]| {
                ensure!(!bytes.is_empty(), Format, "the file is empty");
                Ok(Bytes::copy_from_slice(bytes))
            };
            path.as_ref().map(|path| load(key, path, not_empty)).transpose()
        };
        let builtin = if config.profile == Profile::Delg { &[] } else { Codebook::builtin_file() };
        let codebook = read("codebook", &config.codebook)?.unwrap_or(Bytes::from_static(builtin));
        Ok(Self {
            codebook,
            attention: read("dense.attention", &config.dense.attention)?.unwrap_or_default(),
        })
    }
}

/// Any number of threads may share an engine.
pub struct Engine {
    config: Config,
    files: Files,
    cpu: Cpu,
    codebook: Codebook,
    sift: Sift,
    dense: Dense,
    /// The codebook of a network's descriptors, if the configuration names one.
    reduction: Reduction,
    #[cfg(feature = "network")]
    network: models::Lazy,
    mount: camera::Mount,
    pool: Pool,
    cache: Cache,
    /// Nanoseconds spent on [`SHORTLIST`] and on [`VERIFICATION`].
    clocks: [AtomicU64; 2],
}

impl Engine {
    pub fn new(config: Config) -> Result<Self> {
        Files::named_by(&config).and_then(|files| Self::with_files(config, files))
    }

    fn with_files(config: Config, files: Files) -> Result<Self> {
        config.check()?;
        let cpu = Cpu::choose()?;
        let blame = |key, path: &Option<std::path::PathBuf>, error: crate::Error| match path {
            Some(path) => Entry::Path(path).blame(key, error),
            None => error.about(key),
        };
        let (codebook, reduction) = match &files.codebook[..] {
            [] => (Codebook::builtin_file(), Ok(Reduction::default())),
            pca if Whitening::is_file(pca) => {
                (Codebook::builtin_file(), Whitening::from_bytes(pca).map(Reduction::new))
            }
            _ if config.profile == Profile::Delg => (
                &[][..],
                Err(crate::error::error!(
                    Config,
                    "not a PCA codebook, which profile delg needs; learn one under that profile"
                )),
            ),
            codebook => (codebook, Ok(Reduction::default())),
        };
        let both = reduction.and_then(|reduction| Ok((Codebook::from_bytes(cpu, codebook)?, reduction)));
        let (codebook, reduction) = both.map_err(|error| blame("codebook", &config.codebook, error))?;
        let attention =
            (!files.attention.is_empty()).then(|| Attention::from_bytes(&files.attention)).transpose();
        let attention =
            attention.map_err(|error| blame("dense.attention", &config.dense.attention, error))?;
        let (options, max_features) = (config.dense.clone(), config.extract.max_features);
        let engine = Self {
            cpu,
            codebook,
            files,
            sift: Sift::new(cpu, config.extract.clone()),
            dense: Dense { options, max_features, attention },
            reduction,
            #[cfg(feature = "network")]
            network: models::Lazy::default(),
            mount: camera::Mount::default(),
            pool: Pool::new(config.threads),
            cache: Cache::new(config.cache_mb.saturating_mul(1 << 20)),
            clocks: Default::default(),
            config,
        };
        #[cfg(feature = "network")]
        if engine.sees_colour() {
            engine.prepare_network()?;
        }
        let [background, mask] = [&engine.config.camera.background, &engine.config.camera.mask]
            .map(|path| path.as_deref().map(Entry::Path));
        engine.set_camera(background.as_ref(), mask.as_ref()).map_err(|error| error.about("[camera]"))?;
        Ok(engine)
    }

    /// Whether images go through a network, which looks at their chroma planes too.
    pub(crate) fn sees_colour(&self) -> bool {
        matches!(self.config.profile, Profile::Hybrid | Profile::Delg)
    }

    fn words(&self) -> usize {
        self.codebook.vocabulary.words()
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The instruction set in use, as `HZ_SIMD` names it.
    pub fn simd(&self) -> &'static str {
        self.cpu.name()
    }

    /// The time that this engine's queries have spent on shortlists and on verification. Queries that
    /// ran side by side each count in full.
    pub fn time_spent(&self) -> [Duration; 2] {
        self.clocks.each_ref().map(|clock| Duration::from_nanos(clock.load(Ordering::Relaxed)))
    }

    pub fn extract(&self, entry: &Entry) -> Result<Arc<Features>> {
        self.pool.run(|workers| {
            Resolver::new(self).query(workers, entry).map_err(|error| entry.blame("entry", error))
        })
    }

    /// The features of an image of this width and height, from the maps that the caller's network made of it.
    pub fn extract_maps(&self, levels: &[Level], size: [usize; 2]) -> Result<Features> {
        self.dense.extract(levels, size, &self.reduction)
    }

    #[cfg(not(feature = "network"))]
    pub fn time_in_network(&self) -> Duration {
        Duration::ZERO
    }

    fn extract_image(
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
            _ => self.extract_with_network(workers, image, foreground),
            #[cfg(not(feature = "network"))]
            _ => Err(crate::error::error!(
                Config,
                "this build runs no network; pass features, or maps to hz_maps_extract"
            )),
        }
    }

    /// The features of many entries, spread over the threads. `progress` hears of each that is done.
    pub fn extract_all(&self, entries: &[Entry], progress: impl Fn() + Sync) -> Result<Vec<Arc<Features>>> {
        self.pool.run(|workers| {
            let resolver = Resolver::new(self);
            each(workers, "batch", entries, |workers, _, entry| {
                resolver.query(workers, entry).inspect(|_| progress())
            })
        })
    }

    /// The same, with an error for each entry that cannot be read.
    pub fn extract_each(
        &self,
        entries: &[Entry],
        progress: impl Fn() + Sync,
    ) -> Result<Vec<Result<Arc<Features>>>> {
        self.pool.run(|workers| {
            let resolver = Resolver::new(self);
            each_readable(workers, entries, &progress, |workers, entry| resolver.query(workers, entry))
        })
    }

    /// For each query, the best `top_k` of the gallery, best first.
    pub fn rerank(&self, queries: &[Entry], gallery: &[Entry], top_k: usize) -> Result<Vec<Vec<Hit>>> {
        let Some(first_query) = queries.first() else { return Ok(Vec::new()) };
        self.pool.run(|workers| {
            let resolver = Resolver::new(self);
            let prepare = |workers, entry: &Entry| self.query(workers, &resolver, entry);
            // Both begin with steps that one thread must take, so a lone query overlaps with its gallery.
            let (scan, first_query) = workers.join(
                || {
                    let features = each(workers, "gallery", gallery, |workers, _, entry| {
                        resolver.gallery(workers, entry).inspect(|features| self.sign(workers, features))
                    });
                    features.map(|features| Scan::new(self.words(), features))
                },
                || prepare(workers, first_query),
            );
            let scan = scan?;
            let search = |workers, query: &Query| {
                self.search(workers, query, &scan, |index| Ok(scan.gallery[index].clone()), top_k)
            };
            each(workers, "query", queries, |workers, place, entry| match place {
                0 => search(workers, first_query.as_ref().map_err(Clone::clone)?),
                _ => search(workers, &prepare(workers, entry)?),
            })
        })
    }

    /// Gives built-in features of this codebook the signature that a file may have lacked.
    fn sign(&self, workers: Workers, features: &Features) {
        if features.signature().is_none() && features.kind().check_codebook(self.codebook.hash).is_ok() {
            Aggregator { cpu: self.cpu, workers, vocabulary: &self.codebook.vocabulary }.signature(features);
        }
    }

    fn query(&self, workers: Workers, resolver: &Resolver, entry: &Entry) -> Result<Query> {
        let features = resolver.query(workers, entry)?;
        self.timed(SHORTLIST, || Query::new(self.cpu, workers, &self.codebook, features))
    }

    /// `features` is asked only for the candidates on the shortlist.
    fn search(
        &self,
        workers: Workers,
        query: &Query,
        candidates: &impl Candidates,
        features: impl Fn(usize) -> Result<Arc<Features>> + Sync,
        top_k: usize,
    ) -> Result<Vec<Hit>> {
        let (scores, verifier) = workers.join(
            || {
                self.timed(SHORTLIST, || {
                    query.scores(self.cpu, workers, candidates, self.config.global_weight as f32)
                })
            },
            || self.verifier(&query.features),
        );
        let scores = scores?;
        let shortlist = scores.shortlist(self.config.shortlist, |_| true)?;
        let verify = |candidate: usize| verifier.verdict(&*features(candidate)?);
        self.timed(VERIFICATION, || {
            rank::rank(workers, &scores, shortlist.as_deref(), top_k, &verifier, verify)
        })
    }

    /// Ranks `gallery_size` entries by a caller's own scores and verifies the best. `entry_at` is asked
    /// for those alone.
    pub fn rerank_shortlist<'a>(
        &self,
        query: &Entry,
        gallery_size: usize,
        entry_at: impl Fn(usize) -> Result<Entry<'a>> + Sync,
        shortlist: Shortlist,
        top_k: usize,
    ) -> Result<Vec<Hit>> {
        let scores = shortlist.scores.map_or_else(|| vec![0.0; gallery_size], <[f32]>::to_vec);
        ensure!(
            scores.len() == gallery_size,
            Argument,
            "{gallery_size} entries have {} scores",
            scores.len()
        );
        let fault = scores.iter().position(|score| !score.is_finite());
        ensure!(fault.is_none(), Argument, "scores[{}] is NaN or infinite", fault.unwrap_or_default());
        let mut junk = vec![false; gallery_size];
        for (place, &index) in shortlist.junk.iter().enumerate() {
            ensure!(
                index < gallery_size,
                Argument,
                "junk[{place}] is {index}, and the gallery has {gallery_size} entries"
            );
            junk[index] = true;
        }
        let scores = Scores::given(scores);
        let chosen = scores.shortlist(self.config.shortlist, |index| !junk[index])?;
        self.pool.run(|workers| {
            let resolver = Resolver::new(self);
            let query = resolver.query(workers, query).map_err(|error| query.blame("query", error))?;
            let verifier = self.verifier(&query);
            rank::rank(workers, &scores, chosen.as_deref(), top_k, &verifier, |index| {
                let entry = entry_at(index)?;
                let verdict = resolver
                    .gallery(Workers::INLINE, &entry)
                    .and_then(|features| verifier.verdict(&features));
                verdict.map_err(|error| entry.blame(format_args!("gallery[{index}]"), error))
            })
        })
    }

    /// One pair in detail.
    pub fn verify_pair(&self, query: &Entry, gallery: &Entry) -> Result<PairReport> {
        self.pool.run(|workers| {
            let resolver = Resolver::new(self);
            let query = resolver.query(workers, query).map_err(|error| query.blame("query", error))?;
            let gallery =
                resolver.gallery(workers, gallery).map_err(|error| gallery.blame("gallery", error))?;
            self.verifier(&query).report(&gallery)
        })
    }

    fn verifier<'a>(&'a self, query: &'a Features) -> Verifier<'a> {
        Verifier::new(self.cpu, &self.config.verify, &self.config.delf, query)
    }

    fn timed<T>(&self, clock: usize, job: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = job();
        self.clocks[clock].fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        result
    }
}

/// Runs a job for each item. An error that is not the fault of an item, as a model that cannot be had, ends all.
fn each_readable<I: Send, T: Send>(
    workers: Workers,
    items: impl IntoIterator<Item = I, IntoIter: ExactSizeIterator>,
    progress: impl Fn() + Sync,
    job: impl Fn(Workers, I) -> Result<T> + Sync,
) -> Result<Vec<Result<T>>> {
    let items = items.into_iter();
    let inner = workers.within(items.len());
    workers.try_map(items, |item| match (job(inner, item), progress()).0 {
        Err(error) if error.is_general() => Err(error),
        result => Ok(result),
    })
}

/// Runs a job for each entry of the array `name`, and names the entry in its error.
fn each<T: Send>(
    workers: Workers,
    name: &str,
    entries: &[Entry],
    job: impl Fn(Workers, usize, &Entry) -> Result<T> + Send + Sync,
) -> Result<Vec<T>> {
    workers.try_map(entries.iter().enumerate(), |(index, entry)| {
        job(workers.within(entries.len()), index, entry)
            .map_err(|error| entry.blame(format_args!("{name}[{index}]"), error))
    })
}
