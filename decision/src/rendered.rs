//! Examples from rendered families, made of the photos of one fold each.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use hz_rerank::{Engine, Features, Profile};
use hz_scenes::{Kind, Trouble};
use image::RgbImage;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::engines::{Engines, extract_rendered};
use crate::sets::{FOLDS, children, classes};
use crate::train::Example;

/// What each different pair, and each same pair, counts for in the loss: with oriented features, and with upright ones.
const WEIGHTS: [[f32; 2]; 2] = [[3.4, 1.3], [6.0, 1.5]];
/// One family in so many is also learned from with the features of `compact`.
const COMPACT_EVERY: u64 = 5;
/// The same for `places`, under which a family counts for more.
const PLACES_EVERY: u64 = 5;
const PLACES_WEIGHT: f32 = 4.0;

/// One family's features.
pub struct Rendered {
    pub kind: Kind,
    pub fold: usize,
    pub profile: Profile,
    pub features: Vec<Arc<Features>>,
    /// The indices of a query and a reference, and whether they show the same thing.
    pub pairs: Vec<([usize; 2], bool)>,
}

/// How many families of a kind are rendered, and by what their weight is multiplied. Those that are like a kind with the
/// other answer need most.
fn plan(kind: Kind) -> (u64, f32) {
    match kind {
        Kind::ObjectAtTopEdge => (240, 6.0),
        Kind::OneDesignTwoColours | Kind::OneSeriesTwoCovers => (240, 1.3),
        Kind::Troubled(Trouble::Covered) | Kind::TwoPhotos | Kind::OneObjectTwoDesks => (240, 1.5),
        Kind::Troubled(Trouble::Grey) => (160, 1.0),
        _ if Kind::DIFFERENT.contains(&kind) => (240, 1.0),
        _ if kind.needs_full_detail() => (20, 1.0),
        _ => (80, 1.0),
    }
}

impl Rendered {
    pub fn all(material: &[Vec<RgbImage>], engines: &Engines) -> Result<Vec<Self>> {
        let kinds = Kind::DIFFERENT.into_iter().chain(Kind::same());
        // The decision for upright features starts as one that has learned from all of them.
        let share = if engines.are_upright() { 2 } else { 1 };
        let jobs: Vec<_> =
            kinds.flat_map(|kind| (0..plan(kind).0 / share).map(move |seed| (kind, seed))).collect();
        let render = |(kind, seed): (Kind, u64)| {
            let fold = seed as usize % FOLDS;
            let family = kind.render(seed, &material[fold]);
            let quality = 60 + (seed % 36) as u8;
            let under = |engine: &Engine| {
                let features = family.0.iter().map(|shot| extract_rendered(engine, &shot.image, quality));
                Ok(Self {
                    kind,
                    fold,
                    profile: engine.config().profile,
                    features: features.collect::<Result<_>>()?,
                    pairs: family.pairs(),
                })
            };
            if kind.needs_full_detail() {
                return Ok(vec![under(&engines.full_detail)?]);
            }
            let chosen =
                engines.all().zip([1, COMPACT_EVERY, PLACES_EVERY]).filter(|(_, every)| seed % every == 0);
            chosen.map(|(engine, _)| under(engine)).collect::<Result<Vec<_>>>()
        };
        let families: Vec<_> = jobs.into_par_iter().with_max_len(8).map(render).collect::<Result<_>>()?;
        Ok(families.into_iter().flatten().collect())
    }

    pub fn examples(&self, engines: &Engines) -> impl Iterator<Item = Example> {
        let weight = plan(self.kind).1 * if self.profile == Profile::Places { PLACES_WEIGHT } else { 1.0 };
        self.pairs.iter().filter_map(move |&([query, reference], is_same)| {
            let observations = engines.observer.observe(&self.features[query], &self.features[reference]);
            Example::new(
                observations,
                is_same,
                WEIGHTS[usize::from(engines.are_upright())][usize::from(is_same)] * weight,
                1 << self.fold,
            )
        })
    }
}

/// For each fold, its share of the unrelated photos and the smvs gallery images of its classes, mixed.
pub fn material(data: &Path) -> Result<Vec<Vec<RgbImage>>> {
    let sources = [children(&data.join("photos"))?, classes(&data.join("smvs/gallery"))?.0];
    let of_fold = |fold| {
        let mut paths: Vec<_> =
            sources.iter().flat_map(|paths| paths.iter().skip(fold).step_by(FOLDS)).collect();
        paths.shuffle(&mut ChaCha8Rng::seed_from_u64(0));
        paths.into_par_iter().map(|path| Ok(image::open(path)?.into_rgb8())).collect()
    };
    (0..FOLDS).map(of_fold).collect()
}
