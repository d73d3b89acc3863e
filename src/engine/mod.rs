//! What a handle is: a configuration, an extractor with its codebook, threads and a cache.

mod cache;
mod config;
mod delf;
mod entry;
mod files;
#[cfg(feature = "hub")]
mod hub;
#[cfg(feature = "network")]
mod models;
mod resolve;
mod train;
#[cfg(feature = "network")]
mod whiten;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub use config::{Config, FrameLayout, Profile};
pub use delf::{import_pca, save};
pub use entry::Entry;
pub use files::NewFile;
pub(crate) use files::load;

use crate::describe::{Codebook, Whitening};
use crate::error::{Result, ensure};
use crate::extract::dense::{Attention, Level};
use crate::extract::{Dense, Reduction, Sift};
use crate::features::Features;
use crate::image::Image;
use crate::rank::{self, Hit, Index, PairReport, Query, Scores, Verifier};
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

/// Any number of threads may share an engine.
pub struct Engine {
    config: Config,
    cpu: Cpu,
    codebook: Codebook,
    sift: Sift,
    dense: Dense,
    /// The codebook of a network's descriptors, if the configuration names one.
    reduction: Reduction,
    #[cfg(feature = "network")]
    network: models::Lazy,
    pool: Pool,
    cache: Cache,
    /// Nanoseconds spent on [`SHORTLIST`] and on [`VERIFICATION`].
    clocks: [AtomicU64; 2],
}

impl Engine {
    pub fn new(config: Config) -> Result<Self> {
        config.check()?;
        let cpu = Cpu::choose()?;
        let (mut codebook, mut reduction) = (None, Reduction::default());
        if let Some(path) = &config.codebook {
            load("codebook", path, |bytes| match Whitening::is_file(bytes) {
                true => Whitening::from_bytes(bytes).map(|whitening| reduction = Reduction::new(whitening)),
                false => Codebook::from_bytes(cpu, bytes).map(|read| codebook = Some(read)),
            })?;
        }
        let attention =
            config.dense.attention.as_ref().map(|path| load("dense.attention", path, Attention::from_bytes));
        let (options, max_features) = (config.dense.clone(), config.extract.max_features);
        let engine = Self {
            cpu,
            codebook: codebook.map_or_else(|| Codebook::builtin(cpu), Ok)?,
            sift: Sift::new(cpu, config.extract.clone()),
            dense: Dense { options, max_features, attention: attention.transpose()? },
            reduction,
            #[cfg(feature = "network")]
            network: models::Lazy::default(),
            pool: Pool::new(config.threads),
            cache: Cache::new(config.cache_mb.saturating_mul(1 << 20)),
            clocks: Default::default(),
            config,
        };
        #[cfg(feature = "network")]
        if engine.sees_colour() {
            engine.prepare_network()?;
        }
        Ok(engine)
    }

    /// Whether images go through a network, which looks at their chroma planes too.
    pub(crate) fn sees_colour(&self) -> bool {
        self.config.profile != Profile::Builtin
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

    fn extract_image(&self, workers: Workers, image: &Image) -> Result<Features> {
        match self.config.profile {
            Profile::Builtin => self.sift.extract(workers, image, &self.codebook),
            #[cfg(feature = "network")]
            _ => self.extract_with_network(workers, image),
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

    /// For each query, the best `top_k` of the gallery, best first.
    pub fn rerank(&self, queries: &[Entry], gallery: &[Entry], top_k: usize) -> Result<Vec<Vec<Hit>>> {
        let Some(first_query) = queries.first() else { return Ok(Vec::new()) };
        self.pool.run(|workers| {
            let resolver = Resolver::new(self);
            let prepare = |workers, entry: &Entry| {
                let features = resolver.query(workers, entry)?;
                self.timed(SHORTLIST, || Query::new(self.cpu, workers, &self.codebook, features))
            };
            // Both begin with steps that one thread must take, so a lone query overlaps with its gallery.
            let (index, first_query) = workers.join(
                || {
                    let features = each(workers, "gallery", gallery, |workers, _, entry| {
                        resolver.gallery(workers, entry)
                    });
                    features.map(|features| Index::new(self.cpu, &self.codebook, features))
                },
                || prepare(workers, first_query),
            );
            let index = index?;
            each(workers, "query", queries, |workers, place, entry| match place {
                0 => self.search(workers, first_query.as_ref().map_err(Clone::clone)?, &index, top_k),
                _ => self.search(workers, &prepare(workers, entry)?, &index, top_k),
            })
        })
    }

    fn search(&self, workers: Workers, query: &Query, index: &Index, top_k: usize) -> Result<Vec<Hit>> {
        let (scores, verifier) = workers.join(
            || self.timed(SHORTLIST, || index.scores(workers, query, self.config.global_weight as f32)),
            || self.verifier(&query.features),
        );
        let scores = scores?;
        let shortlist = scores.shortlist(self.config.shortlist, |_| true)?;
        let verify = |candidate: usize| verifier.verdict(&index.gallery[candidate]);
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
