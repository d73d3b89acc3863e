//! Examples from the public sets: the pairs that their searches would verify.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use hz_rerank::{Config, Features};
use rayon::prelude::*;

use crate::engines::{Engines, entries, extract};
use crate::sets::{Known, Set};
use crate::train::Example;

/// What a pair counts for with the features of `compact`, beside its own under `builtin`.
const COMPACT_WEIGHT: f32 = 0.25;

pub struct Real {
    pub name: &'static str,
    pub set: Set,
    /// The queries' and the gallery's, under `builtin` and under `compact`.
    pub features: [[Vec<Arc<Features>>; 2]; 2],
    /// What each different pair, and each same pair, counts for in the loss.
    weights: [f32; 2],
    /// How often the set is used again, trimmed. A small set that is also gives the pairs within its queries and within its gallery.
    trimmings: u64,
}

impl Real {
    /// The weights set where the threshold lies. A set whose images are much alike gives many pairs, each of which counts little.
    pub fn all(data: &Path, engines: &Engines) -> Result<Vec<Self>> {
        let classes =
            |gallery: &str, queries: &str| Set::of_classes(&data.join(gallery), &data.join(queries));
        let sets = [
            ("smvs", classes("smvs/gallery", "smvs/query")?, [3.5, 5.5], 3),
            ("catalogue", classes("grocery/catalogue", "grocery/query")?, [2.0, 7.0], 0),
            ("grocery", classes("grocery/gallery", "grocery/query")?, [0.3, 0.13], 0),
            ("night", Set::of_truth(&data.join("night"))?, [8.0, 2.6], 3),
            ("streets", Set::of_truth(&data.join("streets"))?, [3.0, 1.0], 3),
            ("logos", Set::of_truth(&data.join("logos"))?, [4.0, 2.2], 3),
            ("wide", Set::of_truth(&data.join("wide"))?, [4.0, 2.0], 3),
            ("photos", Set::of_strangers(&data.join("photos"))?, [4.0, 0.0], 3),
        ];
        let load = |(name, set, weights, trimmings): (_, Set, _, _)| {
            let sides = |engine| {
                Ok::<_, anyhow::Error>([
                    extract(engine, &set.queries, None)?,
                    extract(engine, &set.gallery, None)?,
                ])
            };
            let features = [sides(&engines.builtin)?, sides(&engines.compact)?];
            Ok(Self { name, set, features, weights, trimmings })
        };
        sets.into_iter().map(load).collect()
    }

    pub fn examples(&self, engines: &Engines) -> Result<Vec<Example>> {
        let known = self.set.sides();
        let across = |[queries, gallery]: &[Vec<_>; 2], weight| {
            self.pairs(engines, [(queries, &known[0]), (gallery, &known[1])], weight, &|query, index| {
                known[0][query].is_same_as(index)
            })
        };
        let mut examples = across(&self.features[0], 1.0)?;
        examples.extend(across(&self.features[1], COMPACT_WEIGHT)?);
        for seed in 0..self.trimmings {
            let trimmed = |paths, side| extract(&engines.builtin, paths, Some(2 * seed + side));
            examples.extend(across(&[trimmed(&self.set.queries, 0)?, trimmed(&self.set.gallery, 1)?], 1.0)?);
        }
        for (features, known) in self.features[0].iter().zip(&known).filter(|_| self.trimmings > 0) {
            let label = |first: usize, second: usize| {
                known[first].is_same_as_peer(&known[second]).filter(|_| second < first)
            };
            examples.extend(self.pairs(engines, [(features, known); 2], 1.0, &label)?);
        }
        Ok(examples)
    }

    /// Each query with those of its shortlist that have a `label` and would be compared.
    fn pairs(
        &self,
        engines: &Engines,
        [(queries, ours), (gallery, theirs)]: [(&[Arc<Features>], &[Known]); 2],
        weight: f32,
        label: &(dyn Fn(usize, usize) -> Option<bool> + Sync),
    ) -> Result<Vec<Example>> {
        let shortlists =
            engines.builtin.rerank(&entries(queries), &entries(gallery), Config::default().shortlist)?;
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
