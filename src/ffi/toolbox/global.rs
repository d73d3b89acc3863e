//! One description of a whole image: pooled from maps, or aggregated under a codebook that is learned here.

use libc::{c_char, c_int, c_void};
use ndarray::Axis;

use super::matrix::hz_matrix;
use crate::engine::{FileKind, NewFile};
use crate::error::{Result, ensure};
use crate::ffi::arguments::{self, optional_slice, pointer, rows, slice};
use crate::ffi::entry::{entries, entry};
use crate::ffi::error::boundary;
use crate::ffi::features::hz_features;
use crate::ffi::handle::engine;
use crate::ffi::maps::hz_map;
use crate::ffi::object::Object;
use crate::ffi::paths::file_path;
use crate::ffi::pca::hz_pca;
use crate::index::Pca;
use crate::toolbox::{number_labels, pairs_within};

unsafe fn corners<'a>(boxes: *const f32, count: c_int) -> Result<&'a [[f32; 4]]> {
    unsafe { slice("boxes", boxes.cast(), arguments::count("box_count", count)?) }
}

/// A negative label is none.
unsafe fn classes(labels: *const c_int, count: usize) -> Result<Vec<Option<usize>>> {
    let labels = unsafe { optional_slice("labels", labels, count) }?.unwrap_or_default();
    Ok(number_labels(labels.iter().map(|&label| (label >= 0).then_some(label))))
}

/// Gives one row of length 1: the maps pooled as the handle's [pooling] says. Free it with hz_matrix_free.
///
/// maps points to scale_count * layer_count maps, scale after scale; layers are joined and scales summed. R-MAC may
/// take boxes in place of its grid, each x1, y1, x2, y2 as shares of the map, and an activation map of any size as
/// its mask; otherwise those are NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_maps_pool(
    handle: *const c_void,
    maps: *const *const hz_map,
    scale_count: c_int,
    layer_count: c_int,
    boxes: *const f32,
    box_count: c_int,
    mask: *const hz_map,
    out: *mut *mut hz_matrix,
) -> c_int {
    boundary(|| unsafe {
        let scales = arguments::count("scale_count", scale_count)?;
        let layers = arguments::count("layer_count", layer_count)?;
        let read = |(index, &map)| hz_map::open(&format!("maps[{index}]"), map);
        let maps = slice("maps", maps, scales.saturating_mul(layers))?
            .iter()
            .enumerate()
            .map(read)
            .collect::<Result<Vec<_>>>()?;
        let mask = (!mask.is_null()).then(|| hz_map::open("mask", mask)).transpose()?;
        let out = pointer("out", out)?;
        out.write(hz_matrix::of(
            engine(handle)?
                .toolbox()
                .pool_maps(&maps, layers, corners(boxes, box_count)?, mask)?
                .insert_axis(Axis(0)),
        ));
        Ok(())
    })
}

/// Learns what the handle's [summary] asks for from count entries, and writes a file for the configuration's
/// `codebook`. labels is NULL, or has a number for each entry, negative for none. A failure leaves an older file as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_codebook_learn(
    handle: *const c_void,
    batch: *const *const c_void,
    labels: *const c_int,
    count: c_int,
    path: *const c_char,
) -> c_int {
    boundary(|| unsafe {
        let engine = engine(handle)?;
        let count = arguments::count("count", count)?;
        let file = NewFile::new(file_path("path", path)?, FileKind::Codebook)?;
        file.commit(&engine.toolbox().learn_encoder(
            &entries(engine, "batch", slice("batch", batch, count)?)?,
            &classes(labels, count)?,
            |_| {},
        )?)
    })
}

/// Gives the words of the handle's aggregation. A row has a word's centre and then, for "bof", its IDF or, for
/// "fisher", its variances and its weight. Free it with hz_matrix_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_vocabulary_get(handle: *const c_void, out: *mut *mut hz_matrix) -> c_int {
    boundary(|| unsafe {
        pointer("out", out)?.write(hz_matrix::of(engine(handle)?.toolbox().vocabulary()?.clone()));
        Ok(())
    })
}

/// hz_extract, under a regional aggregation, with a detector's boxes: x1, y1, x2, y2 in the image's pixels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_regions_extract(
    handle: *const c_void,
    image: *const c_void,
    boxes: *const f32,
    box_count: c_int,
    out: *mut *mut hz_features,
) -> c_int {
    boundary(|| unsafe {
        let engine = engine(handle)?;
        let out = pointer("out", out)?;
        out.write(hz_features::give(
            engine.toolbox().extract_regions(&entry(engine, "image", image)?, corners(boxes, box_count)?)?,
        ));
        Ok(())
    })
}

/// Fits a supervised whitening to count packed rows: from a label for each, negative for none, or with NULL for
/// labels, from pairs of indices of rows that belong together. Free it with hz_pca_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_pca_supervise(
    vectors: *const f32,
    count: c_int,
    inputs: c_int,
    outputs: c_int,
    labels: *const c_int,
    pairs: *const c_int,
    pair_count: c_int,
    shrinkage: f64,
    out: *mut *mut hz_pca,
) -> c_int {
    boundary(|| unsafe {
        let vectors = rows("vectors", vectors, count, inputs)?;
        let out = pointer("out", out)?;
        let given = slice("pairs", pairs.cast::<[c_int; 2]>(), arguments::count("pair_count", pair_count)?)?;
        ensure!(labels.is_null() || given.is_empty(), Argument, "give labels or pairs, not both");
        let mut pairs = pairs_within(&classes(labels, vectors.nrows())?);
        pairs.extend(given.iter().map(|pair| pair.map(|row| row as usize)));
        out.write(hz_pca::give(Pca::fit_pairs(
            vectors,
            &pairs,
            arguments::count("outputs", outputs)?,
            shrinkage,
        )?));
        Ok(())
    })
}
