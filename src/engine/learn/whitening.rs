//! Learning the codebook of a network's descriptors from a user's images.

use std::path::Path;

use ndarray::{Array2, Array3, Axis, s};

use super::{read, sample};
use crate::engine::{Engine, Profile};
use crate::error::{Result, ensure};
use crate::image::Image;
use crate::index::{Pca, PcaOptions, Whitening, normalise};

/// Enough to settle a PCA of a few thousand dimensions.
const LOCAL_ROWS: usize = 60_000;
const MIN_IMAGES: usize = 20;
/// A whitening from fewer images ranks new ones worse than none does.
const MIN_IMAGES_TO_WHITEN: usize = 500;
const MAX_IMAGES: usize = 2000;
const MAX_GLOBAL_DIMENSIONS: usize = 512;
/// Tokens are half whitened, since their first components say what kind of thing a patch shows and not which.
const TOKEN_WHITENING: f64 = 0.25;

/// Learns a PCA of the local descriptors and, from enough images, a whitening of the global one. `progress` is called for each
/// image that is read, with the number of reads in all.
pub(super) fn learn(engine: &Engine, images: &[&Path], progress: impl Fn(usize) + Sync) -> Result<Whitening> {
    ensure!(
        images.len() >= MIN_IMAGES,
        Argument,
        "there are {} images; a PCA needs {MIN_IMAGES}",
        images.len()
    );
    // The class token ranks places worse once it is whitened.
    let has_tokens = engine.config.profile == Profile::Places;
    let whitens = images.len() >= MIN_IMAGES_TO_WHITEN && !has_tokens;
    let network = &engine.model.loaded()?.network;
    let images = sample(images, MAX_IMAGES);
    let describe = |workers, image: &Image| {
        let mut candidates = network.candidates(engine.cpu, workers, image, &engine.dense)?;
        candidates.maps =
            candidates.maps.iter().filter(|_| whitens).flat_map(|layers| with_regions(layers)).collect();
        let rows = candidates.chosen().1;
        let step = (rows.nrows() * images.len()).div_ceil(LOCAL_ROWS).max(1);
        let globals =
            candidates.maps.iter().map(|layers| Ok(engine.dense.pooler.pool(layers)?.insert_axis(Axis(0))));
        Ok((rows.slice(s![..;step, ..]).to_owned(), globals.collect::<Result<Vec<_>>>()?))
    };
    let parts = engine.on_sample(&images, |workers| {
        workers.try_map(&images, |&(index, path)| {
            read(index, path, |image| describe(workers.within(images.len()), image))
                .inspect(|_| progress(images.len()))
        })
    })?;
    let (local, global): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
    // Whitening local descriptors spreads their distances past the DELF rule's 0.9, and loses matches.
    let whitening = if has_tokens { TOKEN_WHITENING } else { 0.0 };
    let local_options = PcaOptions { dimensions: engine.config.dense.dimensions, whitening, shrinkage: 0.0 };
    let global_options = PcaOptions { dimensions: MAX_GLOBAL_DIMENSIONS, whitening: 0.5, shrinkage: 0.3 };
    let (local, global) = engine.pool.run(|workers| {
        Ok(workers.join(|| fit(local, local_options), || fit(global.concat(), global_options)))
    })?;
    let (local, global) = (local?, global?);
    ensure!(local.is_some() || global.is_some(), Argument, "the images have no features");
    let global =
        if whitens { global } else { engine.model.builtin_whitening(network, &*engine.dense.pooler)?.global };
    Ok(Whitening { local, global, network: Some(network.weights) })
}

/// `None` where there are no rows, or no dimensions are wanted.
fn fit(parts: Vec<Array2<f32>>, options: PcaOptions) -> Result<Option<Pca>> {
    let views: Vec<_> = parts.iter().map(|part| part.view()).filter(|part| !part.is_empty()).collect();
    let _claim =
        crate::runtime::memory::claim(views.iter().map(|part| 4 * part.len()).sum(), "the descriptors")?;
    let (Ok(mut rows), 1..) = (ndarray::concatenate(Axis(0), &views), options.dimensions) else {
        return Ok(None);
    };
    drop(parts);
    rows.outer_iter_mut().for_each(normalise);
    let dimensions = options.dimensions.min(rows.ncols());
    Pca::fit(rows.view(), PcaOptions { dimensions, ..options }).map(|pca| Some(pca.rounded()))
}

/// One scale's maps, and four overlapping parts of them, which give a PCA more to learn from.
fn with_regions(layers: &[Array3<f32>]) -> Vec<Vec<Array3<f32>>> {
    let part = |side: usize, which: usize| if which == 0 { 0..side - side / 3 } else { side / 3..side };
    let region = |at: usize| {
        let of_map = |map: &Array3<f32>| {
            map.slice(s![part(map.dim().0, at / 2), part(map.dim().1, at % 2), ..]).to_owned()
        };
        layers.iter().map(of_map).collect()
    };
    let count = if layers.iter().all(|map| map.dim().0.min(map.dim().1) >= 3) { 4 } else { 0 };
    [layers.to_vec()].into_iter().chain((0..count).map(region)).collect()
}
