//! Examples from the public sets: the pairs that their searches would verify.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use hz_rerank::{Config, Engine, Features, Profile};
use rayon::prelude::*;

use crate::engines::{Engines, entries, extract};
use crate::sets::{Known, Set};
use crate::train::Example;

/// What a pair counts for with the features of `compact`, beside its own under `builtin`.
const COMPACT_WEIGHT: f32 = 0.25;
/// The network is slow, so only a set of at most so many images is trimmed for `places`.
const MAX_TRIMMED_FOR_PLACES: usize = 200;

pub struct Real {
    pub name: &'static str,
    pub set: Set,
    /// The queries' and the gallery's, under each profile.
    pub features: Vec<[Vec<Arc<Features>>; 2]>,
    /// What each different pair, and each same pair, counts for in the loss.
    weights: [f32; 2],
    /// How often the set is used again, trimmed. A small set that is also gives the pairs within its queries and within its gallery.
    trimmings: u64,
}

impl Real {
    /// The weights, for oriented features and for upright ones, set where the threshold lies. A set whose images are much alike gives many pairs, each of which counts little.
    pub fn all(data: &Path, engines: &Engines) -> Result<Vec<Self>> {
        let classes =
            |gallery: &str, queries: &str| Set::of_classes(&data.join(gallery), &data.join(queries));
        let sets = [
            ("smvs", classes("smvs/gallery", "smvs/query")?, [[3.5, 5.5], [2.25, 5.5]], 3),
            ("catalogue", classes("grocery/catalogue", "grocery/query")?, [[2.0, 7.0]; 2], 0),
            ("grocery", classes("grocery/gallery", "grocery/query")?, [[0.3, 0.13]; 2], 0),
            ("night", Set::of_truth(&data.join("night"))?, [[8.0, 2.6], [14.0, 8.0]], 3),
            ("streets", Set::of_truth(&data.join("streets"))?, [[3.0, 1.0], [1.75, 0.75]], 3),
            ("logos", Set::of_truth(&data.join("logos"))?, [[4.0, 2.2]; 2], 3),
            ("wide", Set::of_truth(&data.join("wide"))?, [[4.0, 2.0], [8.0, 8.0]], 3),
            ("photos", Set::of_strangers(&data.join("photos"))?, [[4.0, 0.0]; 2], 3),
        ];
        let load = |(name, set, weights, trimmings): (_, Set, [_; 2], _)| {
            let sides = |engine| {
                Ok::<_, anyhow::Error>([
                    extract(engine, &set.queries, None)?,
                    extract(engine, &set.gallery, None)?,
                ])
            };
            // The catalogue has the same look-alikes for half the network's time.
            let is_wanted =
                |engine: &&Engine| name != "grocery" || engine.config().profile != Profile::Places;
            let features = engines.all().filter(is_wanted).map(sides).collect::<Result<_>>()?;
            Ok(Self { name, set, features, weights: weights[usize::from(engines.are_upright())], trimmings })
        };
        sets.into_iter().map(load).collect()
    }

    pub fn examples(&self, engines: &Engines) -> Result<Vec<Example>> {
        let known = self.set.sides();
        let across = |engine, [queries, gallery]: &[Vec<_>; 2], weight| {
            let label = |query: usize, index| known[0][query].is_same_as(index);
            self.pairs((engines, engine), [(queries, &known[0]), (gallery, &known[1])], weight, &label)
        };
        let (mut examples, mut further) = (Vec::new(), Vec::new());
        for (engine, features) in engines.all().zip(&self.features) {
            let is_small = self.set.queries.len() + self.set.gallery.len() <= MAX_TRIMMED_FOR_PLACES;
            let (weight, trimmings) = match engine.config().profile {
                Profile::Compact => (COMPACT_WEIGHT, 0),
                Profile::Places if !is_small => (1.0 + self.trimmings as f32, 0),
                _ => (1.0, self.trimmings),
            };
            examples.extend(across(engine, features, weight)?);
            for seed in 0..trimmings {
                let trimmed = |paths, side| extract(engine, paths, Some(2 * seed + side));
                further.extend(across(
                    engine,
                    &[trimmed(&self.set.queries, 0)?, trimmed(&self.set.gallery, 1)?],
                    1.0,
                )?);
            }
            let has_peers = self.trimmings > 0 && engine.config().profile != Profile::Compact;
            for (features, known) in features.iter().zip(&known).filter(|_| has_peers) {
                let label = |first: usize, second: usize| {
                    known[first].is_same_as_peer(&known[second]).filter(|_| second < first)
                };
                further.extend(self.pairs((engines, engine), [(features, known); 2], 1.0, &label)?);
            }
        }
        examples.extend(further);
        Ok(examples)
    }

    /// Each query with those of its shortlist that have a `label` and would be compared.
    fn pairs(
        &self,
        (engines, engine): (&Engines, &Engine),
        [(queries, ours), (gallery, theirs)]: [(&[Arc<Features>], &[Known]); 2],
        weight: f32,
        label: &(dyn Fn(usize, usize) -> Option<bool> + Sync),
    ) -> Result<Vec<Example>> {
        let shortlists = engine.rerank(&entries(queries), &entries(gallery), Config::default().shortlist)?;
        let example = |query: usize, index: usize| {
            let is_same = label(query, index)?;
            let weight = weight * self.weights[usize::from(is_same)];
            let observations = engines.observer.observe(&queries[query], &gallery[index]);
            Example::new(observations, is_same, weight, ours[query].held_out | theirs[index].held_out)
        };
        let rows = shortlists.par_iter().enumerate();
        Ok(rows
            .flat_map_iter(|(query, hits)| hits.iter().filter_map(move |hit| example(query, hit.index)))
            .collect())
    }
}
