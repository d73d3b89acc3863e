//! An engine's ways to rank a gallery and to verify a pair.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::batch::each;
use super::readable::{Placed, placed, with_readable};
use super::resolve::Resolver;
use super::{Engine, Entry};
use crate::describe::asmk::Aggregator;
use crate::error::{Result, ensure};
use crate::features::Features;
use crate::image::Role;
use crate::memory::{self, Claim};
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

/// Announces the memory of so many rankings, up to the form in which a C caller gets them.
pub(super) fn claim_results(queries: usize, length: usize) -> Result<Claim> {
    memory::claim_if_large(
        queries.saturating_mul(length).saturating_mul(size_of::<super::Found>()),
        "the results",
    )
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
            let all = placed("gallery", gallery).chain(placed("query", queries));
            with_readable(workers, &resolver, all, |cached| {
                let _claim = claim_results(queries.len(), top_k.min(gallery.len()))?;
                let prepare = |workers, entry: &Entry| self.query(workers, &resolver, entry);
                let features_of = |workers, index: usize, entry: &Entry| {
                    let features =
                        cached[index].clone().map_or_else(|| resolver.gallery(workers, entry), Ok)?;
                    self.sign(workers, &features);
                    Ok(features)
                };
                // Both begin with steps that one thread must take, so a lone query overlaps with its gallery.
                let (scan, first_query) = workers.join(
                    || each(workers, "gallery", gallery, features_of).map(|all| Scan::new(self.words(), all)),
                    || prepare(workers, first_query),
                );
                let scan = scan?;
                let features = |index: usize| Ok(scan.gallery[index].clone());
                let collection = Collection {
                    rules: self.rules(),
                    candidates: &scan,
                    features: &features,
                    memo: &self.memo,
                };
                let search =
                    |workers, query: &Query| self.search(workers, query, collection, top_k, &|_| true);
                each(workers, "query", queries, |workers, place, entry| match place {
                    0 => search(workers, first_query.as_ref().map_err(Clone::clone)?),
                    _ => search(workers, &prepare(workers, entry)?),
                })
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
        let features = resolver.features(workers, entry, Role::Query)?;
        self.timed(SHORTLIST, || self.rules().query(workers, features))
    }

    pub(super) fn search(
        &self,
        workers: Workers,
        query: &Query,
        collection: Collection,
        top_k: usize,
        eligible: &dyn Fn(usize) -> bool,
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
        let shortlist = scores.shortlist(self.config.shortlist, eligible)?;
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
        let _claim = memory::claim_if_large(32 * gallery_size, "the scores")?;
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
        let entries = chosen.iter().flatten().map(|&index| Ok((index, entry_at(index)?)));
        let entries = entries.collect::<Result<HashMap<_, _>>>()?;
        let candidate = |index: usize| Placed { array: "gallery", index, entry: &entries[&index] };
        self.pool.run(|workers| {
            let resolver = Resolver::new(self);
            let query = resolver
                .features(workers, query, Role::Query)
                .map_err(|error| query.blame("query", error))?;
            let verifier = self.rules().verifier(&query);
            let indices = chosen.iter().flatten().copied();
            with_readable(workers, &resolver, indices.clone().map(candidate), |cached| {
                let cached: HashMap<_, _> = indices.zip(cached).collect();
                rank::rank(workers, &scores, chosen.as_deref(), top_k, &verifier, |index| {
                    let features = cached[&index]
                        .clone()
                        .map_or_else(|| resolver.gallery(Workers::INLINE, &entries[&index]), Ok);
                    features
                        .and_then(|features| verifier.verdict(&features))
                        .map_err(|error| candidate(index).blame(error))
                })
            })
        })
    }

    /// One pair in detail.
    pub fn verify_pair(&self, query: &Entry, gallery: &Entry) -> Result<PairReport> {
        self.pool.run(|workers| {
            let resolver = Resolver::new(self);
            let query = resolver
                .features(workers, query, Role::Query)
                .map_err(|error| query.blame("query", error))?;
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
