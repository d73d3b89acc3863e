//! What each fold's decision makes of what it has not seen, through the library's own search, as Markdown tables.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use hz_rerank::evaluate::{Metrics, Outcome};
use hz_rerank::learning::{Decision, Observer};
use hz_rerank::{Config, Engine, Entry, Profile, VERIFIED_ABOVE, VerifyOptions};
use hz_scenes::Kind;
use rayon::prelude::*;

use crate::engines::{Engines, entries};
use crate::packs::Packs;
use crate::real::Real;
use crate::rendered::Rendered;
use crate::sets::FOLDS;
use crate::train::Example;

/// Every table, for each of the engines' profiles.
pub fn print(
    engines: &Engines,
    decisions: &[Arc<Decision>],
    sets: &[Real],
    packs: &Packs,
    families: &[Rendered],
) -> Result<()> {
    for (index, config) in engines.all().map(Engine::config).enumerate() {
        println!("\n## {:?}{}\n", config.profile, if engines.are_upright() { ", upright" } else { "" });
        let folds = Folds::new(config, decisions)?;
        folds.print_sets(sets, index)?;
        if config.profile == Profile::Builtin {
            folds.print_shelves(packs)?;
        }
        if config.profile != Profile::Compact {
            folds.print_strangers(sets, index)?;
            folds.print_kinds(families, config.profile)?;
        }
    }
    Ok(())
}

/// An engine for each fold.
struct Folds(Vec<Engine>);

impl Folds {
    fn new(Config { profile, extract, .. }: &Config, decisions: &[Arc<Decision>]) -> Result<Self> {
        let engine = |decision: &Arc<Decision>| {
            let verify = VerifyOptions { decision: Some(decision.clone()), ..VerifyOptions::default() };
            Engine::new(Config { verify, extract: extract.clone(), ..Config::of(*profile) })
        };
        Ok(Self(decisions.iter().map(engine).collect::<Result<_, _>>()?))
    }

    /// `profile` indexes each set's features.
    fn print_sets(&self, sets: &[Real], profile: usize) -> Result<()> {
        println!("| set | mAP | Rank-1 | accuracy | false alarms a query |\n|---|---|---|---|---|");
        for real in sets.iter().filter(|real| profile < real.features.len() && !real.set.are_strangers()) {
            // Some of smvs's covers and paintings are turned, and none of its landmarks.
            for prefix in [""].into_iter().chain((real.name == "smvs").then_some("landmark")) {
                let is_asked = |query: &Path| {
                    query
                        .parent()
                        .and_then(Path::file_name)
                        .is_some_and(|class| class.to_string_lossy().starts_with(prefix))
                };
                let (Metrics { map, rank1, accuracy, .. }, false_alarms) =
                    self.measure(real, profile, is_asked)?;
                let [map, rank1, accuracy] = [map, rank1, accuracy].map(|share| 100.0 * share);
                println!(
                    "| {} {prefix} | {map:.1} | {rank1:.1} | {accuracy:.1} | {false_alarms:.3} |",
                    real.name
                );
            }
        }
        Ok(())
    }

    /// A decision has learned from no pair within a side, and from none with a query of its fold.
    fn print_strangers(&self, sets: &[Real], profile: usize) -> Result<()> {
        for Real { name, features, .. } in sets.iter().filter(|real| real.set.are_strangers()) {
            let (photos, mut verified) = (entries(&features[profile].concat()), 0);
            for (index, engine) in (0..photos.len()).zip(self.0.iter().cycle()) {
                for others in photos[index + 1..].chunks(engine.config().shortlist) {
                    let hits = engine.rerank(&photos[index..=index], others, others.len())?.concat();
                    verified += hits.iter().filter(|hit| hit.is_verified()).count();
                }
            }
            println!(
                "\nOf all {} pairs of {name}, {verified} are verified.",
                photos.len() * (photos.len() - 1) / 2
            );
        }
        Ok(())
    }

    /// Of the queries that are asked: the metrics of those that have a positive, and the false alarms of all, near misses aside.
    fn measure(
        &self,
        Real { set, features, .. }: &Real,
        profile: usize,
        is_asked: impl Fn(&Path) -> bool,
    ) -> Result<(Metrics, f64)> {
        let chosen: Vec<_> = (0..set.queries.len()).filter(|&query| is_asked(&set.queries[query])).collect();
        let [queries, gallery] = features[profile].each_ref().map(|features| entries(features));
        let (mut outcomes, mut false_alarms, [known, _]) = (Vec::new(), 0, set.sides());
        for (fold, engine) in self.0.iter().enumerate() {
            let own: Vec<_> = chosen.iter().copied().filter(|&query| set.folds[query] == fold).collect();
            let asked: Vec<_> = own.iter().map(|&query| queries[query].clone()).collect();
            for (known, hits) in
                own.iter().map(|&query| &known[query]).zip(engine.rerank(&asked, &gallery, gallery.len())?)
            {
                false_alarms += hits
                    .iter()
                    .filter(|hit| hit.is_verified() && known.is_same_as(hit.index) == Some(false))
                    .count();
                if !known.positives.is_empty() {
                    outcomes.push(Outcome::of(
                        &hits,
                        |index| known.positives.contains(&index),
                        known.positives.len(),
                        VERIFIED_ABOVE,
                    ));
                }
            }
        }
        Ok((Metrics::of(&outcomes), false_alarms as f64 / chosen.len() as f64))
    }

    /// Each pack is judged by the decision that has not seen it.
    fn print_shelves(&self, packs: &Packs) -> Result<()> {
        let (mut verified, mut listed) = ([0; 2], 0);
        for (photo, are_there) in &packs.shelves {
            let photo = Entry::Features(self.0[0].extract(&Entry::Path(photo))?);
            for (index, (pack, &is_there)) in entries(&packs.features).iter().zip(are_there).enumerate() {
                let report = self.0[index % FOLDS].verify_pair(&photo, pack)?;
                verified[usize::from(is_there)] += u32::from(report.is_verified());
                listed += u32::from(is_there);
            }
        }
        println!(
            "\nOn the shelves, {} of {listed} products are verified, and {} others.",
            verified[1], verified[0]
        );
        Ok(())
    }

    fn print_kinds(&self, families: &[Rendered], profile: Profile) -> Result<()> {
        println!(
            "\n| rendered kind | different pairs | verified | same pairs | verified |\n|---|---|---|---|---|"
        );
        for kind in Kind::DIFFERENT.into_iter().chain(Kind::same()) {
            let mut counts = [[0; 2]; 2];
            for Rendered { fold, features, pairs, .. } in
                families.iter().filter(|family| family.kind == kind && family.profile == profile)
            {
                let entries = entries(features);
                for &([query, reference], is_same) in pairs {
                    let [all, verified] = &mut counts[usize::from(is_same)];
                    *all += 1;
                    *verified += u32::from(
                        self.0[*fold].verify_pair(&entries[query], &entries[reference])?.is_verified(),
                    );
                }
            }
            let [different, same] = counts.map(|[all, verified]| match all {
                0 => "|".into(),
                _ => format!("{all} | {:.1} %", 100.0 * f64::from(verified) / f64::from(all)),
            });
            println!("| {kind:?} | {different} | {same} |");
        }
        Ok(())
    }
}

/// How often held-out pairs are the same, by their weight in the loss, beside the probability that the decision gave them.
pub fn print_calibration(observer: Observer, decisions: &[Arc<Decision>], examples: &[Example]) {
    const EDGES: [f32; 5] = [0.03, 0.2, 0.5, 0.8, 0.97];
    let predict = |example: &Example| {
        let decision = decisions.get(example.held_out.trailing_zeros() as usize)?;
        let all = example.observations.iter().map(|observation| observer.log_odds(decision, observation));
        Some(1.0 / (1.0 + (-all.fold(f32::MIN, f32::max)).exp()))
    };
    let mut bins = [[0.0; 3]; EDGES.len() + 1];
    for (example, probability) in examples.iter().zip(examples.par_iter().map(predict).collect::<Vec<_>>()) {
        let Some(probability) = probability else { continue };
        let bin = &mut bins[EDGES.partition_point(|&edge| edge < probability)];
        let terms = [1.0, probability, f32::from(u8::from(example.is_same))];
        bin.iter_mut().zip(terms).for_each(|(sum, term)| *sum += f64::from(example.weight * term));
    }
    println!("\n| mean probability | share that is the same |\n|---|---|");
    for [weight, predicted, same] in bins {
        println!("| {:.3} | {:.3} |", predicted / weight, same / weight);
    }
}
