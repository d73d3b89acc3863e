//! An engine's ways to rank a gallery and to verify a pair.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::batch::each;
use super::resolve::Resolver;
use super::{Engine, Entry};
use crate::describe::asmk::Aggregator;
use crate::error::{Result, ensure};
use crate::features::Features;
use crate::rank::{self, Chain, Collection, Graph, Hit, PairReport, Query, Rules, Scan, Scores};
use crate::workers::Workers;

/// What a trained head's cosine counts for in the shortlist.
const HEAD_WEIGHT: f32 = 1.0;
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
            let features = |index: usize| Ok(scan.gallery[index].clone());
            let collection =
                Collection { rules: self.rules(), candidates: &scan, features: &features, memo: &self.memo };
            let search = |workers, query: &Query| self.search(workers, query, collection, top_k);
            each(workers, "query", queries, |workers, place, entry| match place {
                0 => search(workers, first_query.as_ref().map_err(Clone::clone)?),
                _ => search(workers, &prepare(workers, entry)?),
            })
        })
    }

    /// Gives built-in features of this codebook the signature that a file may have lacked.
    pub(super) fn sign(&self, workers: Workers, features: &Features) {
        if self.rules().uses_words() && features.kind().check_codebook(self.codebook.hash).is_ok() {
            Aggregator { cpu: self.cpu, workers, vocabulary: &self.codebook.vocabulary }.sign(features);
        }
    }

    pub(super) fn query(&self, workers: Workers, resolver: &Resolver, entry: &Entry) -> Result<Query> {
        let features = resolver.query(workers, entry)?;
        self.timed(SHORTLIST, || self.rules().query(workers, features))
    }

    pub(super) fn search(
        &self,
        workers: Workers,
        query: &Query,
        collection: Collection,
        top_k: usize,
    ) -> Result<Vec<Hit>> {
        let Collection { rules, candidates, features, .. } = collection;
        let (scores, verifier) = workers.join(
            || self.timed(SHORTLIST, || rules.scores(workers, query, candidates)),
            || rules.verifier(&query.features),
        );
        let (mut scores, mut known) = (scores?, None);
        if crate::TOOLBOX && !rules.rerank.stages.is_empty() {
            let graph = Graph::new(collection);
            let mut chain = Chain::new(&graph, workers, &query.features, &verifier);
            scores = self.timed(SHORTLIST, || chain.run(scores))?;
            known = Some(chain.verdicts);
        }
        let shortlist = scores.shortlist(self.config.shortlist, |_| true)?;
        let verify = |candidate: usize| match known.as_ref().and_then(|known| known.get(&candidate)) {
            Some(&verdict) => Ok(verdict),
            None => verifier.verdict(&*features(candidate)?),
        };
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
        ensure!(
            self.config.rerank.stages.is_empty(),
            Config,
            "rerank.stages need the whole gallery, and cannot work on a caller's own shortlist"
        );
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
            let verifier = self.rules().verifier(&query);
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
            self.rules().verifier(&query).report(&gallery)
        })
    }

    pub(super) fn rules(&self) -> Rules<'_> {
        let super::Config { global_weight, verify, delf, rerank, .. } = &self.config;
        let (codebook, summariser) = (&self.codebook, self.summariser.as_ref());
        let line = self.dense.head().map(|head| head.description.line);
        let global_weight = if line.is_some() { HEAD_WEIGHT } else { *global_weight as f32 };
        Rules { cpu: self.cpu, codebook, summariser, global_weight, line, verify, delf, rerank }
    }

    fn timed<T>(&self, clock: usize, job: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = job();
        self.clocks[clock].fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        result
    }
}
