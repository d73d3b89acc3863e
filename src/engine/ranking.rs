//! An engine's ways to rank a gallery and to verify a pair.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use super::batch::each;
use super::readable::{Placed, placed, with_readable};
use super::resolve::Resolver;
use super::{Engine, Entry};
use crate::error::{Result, ensure};
use crate::image::Role;
use crate::index::{Query, Scan, Scores};
use crate::pipeline::{Collection, Hit, rank};
use crate::runtime::memory::{self, Claim};
use crate::runtime::workers::Workers;
use crate::verify::PairReport;

/// A caller's own candidates for one query.
#[derive(Clone, Copy, Debug)]
pub struct Shortlist<'a> {
    /// One for each gallery entry; higher is better. Without them, earlier entries are better.
    pub scores: Option<&'a [f32]>,
    /// Gallery indices that are never opened or verified.
    pub junk: &'a [usize],
}

/// Claims memory for `queries` × `length` results, including their conversion for a C caller.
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
        [self.pipeline.scoring_time.spent(), self.pipeline.verifying_time.spent()]
    }

    /// For each query, the best `top_k` of the gallery, best first.
    pub fn rerank(&self, queries: &[Entry], gallery: &[Entry], top_k: usize) -> Result<Vec<Vec<Hit>>> {
        let Some(first_query) = queries.first() else { return Ok(Vec::new()) };
        self.pool.run(|workers| {
            let resolver = Resolver::new(self);
            let all = placed("gallery", gallery).chain(placed("query", queries));
            with_readable(workers, &resolver, all, |cached| {
                let _claim = claim_results(queries.len(), top_k.min(gallery.len()))?;
                let listed = |workers, index: usize, entry: &Entry| {
                    let listed =
                        cached[index].clone().map_or_else(|| resolver.listed(workers, entry, true), Ok)?;
                    listed.whole().inspect(|features| self.pipeline.scorer.prepare_entry(workers, features));
                    Ok(listed)
                };
                // The first query is extracted while the gallery is prepared, since each starts on one thread.
                let (scan, first_query) = workers.join(
                    || each(workers, "gallery", gallery, listed).map(|all| Scan::new(self.words(), all)),
                    || resolver.query(workers, first_query),
                );
                let scan = scan?;
                // An entry of which the cache has only a brief is extracted once it is shortlisted.
                let extracted = vec![OnceLock::new(); gallery.len()];
                let features = |index: usize| {
                    if let Some(features) = scan.gallery[index].whole().or(extracted[index].get()) {
                        return Ok(features.clone());
                    }
                    let placed = Placed { array: "gallery", index, entry: &gallery[index] };
                    let features = resolver
                        .gallery(Workers::INLINE, placed.entry)
                        .map_err(|error| placed.blame(error))?;
                    Ok(extracted[index].get_or_init(|| features).clone())
                };
                let collection = Collection { candidates: &scan, features: &features, memo: &self.memo };
                let search = |workers, query: &Query| {
                    self.pipeline.search(workers, query, collection, top_k, &|_| true)
                };
                each(workers, "query", queries, |workers, place, entry| match place {
                    0 => search(workers, first_query.as_ref().map_err(Clone::clone)?),
                    _ => search(workers, &resolver.query(workers, entry)?),
                })
            })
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
            self.pipeline.rescorers.is_empty(),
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
            let verifier = self.pipeline.verifier.prepare(&query);
            let indices = chosen.iter().flatten().copied();
            with_readable(workers, &resolver, indices.clone().map(candidate), |cached| {
                let cached: HashMap<_, _> = indices.zip(cached).collect();
                let verdicts = workers.try_map(chosen.as_deref().unwrap_or_default(), |&index| {
                    let features = cached[&index]
                        .as_ref()
                        .and_then(|listed| listed.whole().cloned())
                        .map_or_else(|| resolver.gallery(Workers::INLINE, &entries[&index]), Ok);
                    features
                        .and_then(|features| verifier.verdict(&features))
                        .map_err(|error| candidate(index).blame(error))
                })?;
                let verdicts = chosen.as_ref().map(|chosen| chosen.iter().copied().zip(verdicts).collect());
                rank(&scores, verdicts, &*verifier, top_k)
            })
        })
    }

    /// The verdict on one pair, with its matches and its transform.
    pub fn verify_pair(&self, query: &Entry, gallery: &Entry) -> Result<PairReport> {
        self.pool.run(|workers| {
            let resolver = Resolver::new(self);
            let query = resolver
                .features(workers, query, Role::Query)
                .map_err(|error| query.blame("query", error))?;
            let gallery =
                resolver.gallery(workers, gallery).map_err(|error| gallery.blame("gallery", error))?;
            self.pipeline.verifier.prepare(&query).report(&gallery)
        })
    }
}
