//! Where training starts: what can be fitted in closed form.
//!
//! From random weights, a head learns the backgrounds that a class's photos share, and ranks new photos far worse.

use anyhow::Result;
use hz_rerank::toolbox::head::{Architecture, HeadKind, Parameters, Pooled, Tensor, WORDS};
use hz_rerank::{Pca, PcaOptions};
use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;

use crate::batches::Split;
use crate::corpus::Corpus;
use crate::losses::{CENTRES, CLASS_WEIGHTS};
use crate::recipe::Recipe;
use crate::store::{Frozen, Learning, Store};
use crate::tracked::Tracked;
use crate::validation::Validation;

/// From none to the narrowest.
const WINDOWS: [f64; 4] = [0.0, 0.3, 0.22, 0.17];
/// A narrower window is preferred, as it sees less background, unless it costs this much held-out mAP. Held-out
/// images share backgrounds with the others, which alone is worth a point or two to a wide window.
const TOLERANCE: f64 = 0.025;
/// Fewer held-out images cannot show what a window, or a head, gains or loses.
pub const MIN_TELLING: usize = 20;
const SHRINKAGE: f64 = 0.15;
const MAX_FITTED: usize = 2000;
const PARTNERS: usize = 8;
const AT_ONCE: usize = 16;

/// The branches of every image. `tiles` gives an image's.
pub fn branches(
    corpus: &Corpus,
    architecture: Architecture,
    store: &Store,
    tiles: impl Fn(usize) -> Result<Tracked> + Sync,
) -> Result<Vec<Tracked>> {
    let all: Vec<_> = (0..corpus.images.len()).collect();
    let parts = all.par_chunks(AT_ONCE).map(|images| {
        let tiles = images.iter().map(|&image| tiles(image)).collect::<Result<Vec<_>>>()?;
        let Pooled { branches, .. } = architecture.pool(&Frozen(store), &Tracked::join(&tiles, 0), None)?;
        Ok(branches)
    });
    let parts = parts.collect::<Result<Vec<_>>>()?;
    Ok((0..parts[0].len())
        .map(|branch| Tracked::join(&parts.iter().map(|part| part[branch].clone()).collect::<Vec<_>>(), 1))
        .collect())
}

pub fn embeddings(
    architecture: Architecture,
    own: &impl Parameters<Tracked>,
    branches: &[Tracked],
) -> Result<Array2<f32>> {
    Ok(architecture.embed(own, branches)?.features.unit().values().remove_axis(Axis(0)))
}

fn set(store: &Store, name: &str, matrix: ArrayView2<f32>) {
    store.set(name, Tracked::new(&matrix.insert_axis(Axis(0))));
}

/// A store whose head has its window and its whitening, with the window's width.
pub fn fitted(corpus: &Corpus, split: &Split, recipe: &Recipe) -> Result<(Store, f64)> {
    let shared = Store::new(recipe.seed.into(), candle_core::DType::F32);
    let architecture = recipe.architecture();
    fit_cells(corpus, split, recipe, &shared)?;
    let (images, pairs) = pairs(corpus, split);
    let tried = recipe.window.map_or(WINDOWS.to_vec(), |window| vec![window]).into_par_iter().map(|window| {
        let store = Store::new(recipe.seed.into(), candle_core::DType::F32);
        store.restore(&shared.tensors(|_| true));
        set(
            &store,
            "centre",
            ndarray::aview2(&[[if window > 0.0 { (0.05 / (window * window)) as f32 } else { 0.0 }]]),
        );
        let branches =
            branches(corpus, architecture, &store, |image| Ok(Tracked::new(&corpus.images[image].tiles.0)))?;
        for (index, branch) in branches.iter().enumerate() {
            let (name, outputs) = architecture.projection(index, &branches);
            if store.peek(&format!("{name}.mean")).is_none() {
                let pca = whitening(branch.rows(&images).values().remove_axis(Axis(0)), &pairs, outputs)?;
                set(&store, &format!("{name}.mean"), pca.mean().view().insert_axis(Axis(0)));
                set(&store, &format!("{name}.whitening"), pca.matrix().t());
            }
        }
        let embeddings = embeddings(architecture, &Learning(&store), &branches)?;
        Ok((Validation::new(corpus, split, &embeddings).map, window, store, embeddings))
    });
    let mut tried = tried.collect::<Result<Vec<_>>>()?;
    let best = tried.iter().map(|(map, ..)| *map).fold(0.0, f64::max);
    let is_shown = split.held_out.len() >= MIN_TELLING;
    let chosen = tried.iter().rposition(|(map, ..)| is_shown && *map >= best - TOLERANCE).unwrap_or(0);
    let (_, window, store, embeddings) = tried.swap_remove(chosen);

    let mut means = Array2::zeros((split.classes.len(), embeddings.ncols()));
    for (mut mean, members) in means.outer_iter_mut().zip(&split.classes) {
        members
            .iter()
            .for_each(|&image| mean.scaled_add((members.len() as f32).recip(), &embeddings.row(image)));
    }
    [CLASS_WEIGHTS, CENTRES].into_iter().for_each(|name| set(&store, name, means.view()));
    Ok((store, window))
}

/// Where training has no two images of one object, it is plain PCA.
fn whitening(rows: Array2<f32>, pairs: &[[usize; 2]], dimensions: usize) -> hz_rerank::Result<Pca> {
    match pairs {
        [] => Pca::fit(rows.view(), PcaOptions { dimensions, whitening: 0.25, shrinkage: SHRINKAGE }),
        _ => Pca::fit_pairs(rows.view(), pairs, dimensions, SHRINKAGE),
    }
}

/// Some of the training images, and pairs of places among those that are alike.
fn pairs(corpus: &Corpus, split: &Split) -> (Vec<usize>, Vec<[usize; 2]>) {
    let each = (MAX_FITTED / split.classes.len()).max(2);
    let images: Vec<_> = split
        .classes
        .iter()
        .flat_map(|members| members.iter().take(each))
        .take(MAX_FITTED)
        .copied()
        .collect();
    let of_image = |a: usize| {
        let later = (a + 1..images.len()).chain(0..a);
        later
            .filter(|&b| corpus.are_alike(images[a], images[b]) == Some(true))
            .take(PARTNERS)
            .map(|b| [a, b])
            .collect::<Vec<_>>()
    };
    let pairs = (0..images.len()).flat_map(of_image).collect();
    (images, pairs)
}

/// The reduction of cells, and NetVLAD's words.
fn fit_cells(corpus: &Corpus, split: &Split, recipe: &Recipe, store: &Store) -> Result<()> {
    let dimensions = match recipe.kind {
        HeadKind::Delf => recipe.hidden,
        HeadKind::Netvlad => WORDS[1],
        _ => return Ok(()),
    };
    let images = split.training();
    let tiles: Vec<_> = images
        .iter()
        .step_by(images.len().div_ceil(300))
        .map(|&image| corpus.images[image].tiles.unit())
        .collect();
    let cells = Tensor::join(&tiles, 1).0.remove_axis(Axis(0)).as_standard_layout().into_owned();
    let pca = Pca::fit(
        cells.view(),
        PcaOptions { dimensions: dimensions.min(cells.ncols()), whitening: 0.0, shrinkage: 0.0 },
    )?;
    set(store, "reduce.mean", pca.mean().view().insert_axis(Axis(0)));
    set(store, "reduce", pca.matrix().t());
    if recipe.kind == HeadKind::Netvlad {
        let reduced = pca.apply(cells, true)?;
        set(store, "words", corpus.engine.toolbox().fit_kmeans(reduced.view(), WORDS[0])?.view());
    }
    Ok(())
}
