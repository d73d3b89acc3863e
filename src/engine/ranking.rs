//! An engine's ways to rank a gallery and to verify a pair.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::batch::each;
use super::resolve::Resolver;
use super::{Engine, Entry};
use crate::describe::asmk::Aggregator;
use crate::error::{Result, ensure};
use crate::features::Features;
use crate::rank::{self, Candidates, Hit, PairReport, Query, Scan, Scores, Verifier};
use crate::workers::Workers;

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

impl Engine {
    /// The time that this engine's queries have spent on shortlists and on verification. Queries that
    /// ran side by side each count in full.
    pub fn time_spent(&self) -> [Duration; 2] {
        self.clocks.each_ref().map(|clock| Duration::from_nanos(clock.load(Ordering::Relaxed)))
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
    pub(super) fn sign(&self, workers: Workers, features: &Features) {
        if features.kind().check_codebook(self.codebook.hash).is_ok() {
            Aggregator { cpu: self.cpu, workers, vocabulary: &self.codebook.vocabulary }.sign(features);
        }
    }

    pub(super) fn query(&self, workers: Workers, resolver: &Resolver, entry: &Entry) -> Result<Query> {
        let features = resolver.query(workers, entry)?;
        self.timed(SHORTLIST, || Query::new(self.cpu, workers, &self.codebook, features))
    }

    /// `features` is asked only for the candidates on the shortlist.
    pub(super) fn search(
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
