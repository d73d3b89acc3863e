//! Clustering, quantising and searching a caller's vectors, on a handle's threads.

use libc::{c_int, c_void};
use ndarray::{Array2, ArrayView2};

use super::matrix::hz_matrix;
use crate::engine::Toolbox;
use crate::error::Result;
use crate::ffi::arguments::{self, array, fill, pointer, rows, slice};
use crate::ffi::error::boundary;
use crate::ffi::handle::engine;
use crate::ffi::rerank::{hz_result, padded};
use crate::pipeline::Hit;
use crate::toolbox::{CENTROIDS, Quantiser, Scored};

/// The body of each call that fits a matrix to a caller's vectors, under one named size.
unsafe fn fit(
    handle: *const c_void,
    (vectors, count, dimensions): (*const f32, c_int, c_int),
    (name, size): (&str, c_int),
    out: *mut *mut hz_matrix,
    method: impl FnOnce(Toolbox, ArrayView2<f32>, usize) -> Result<Array2<f32>>,
) -> c_int {
    boundary(|| unsafe {
        let vectors = rows("vectors", vectors, count, dimensions)?;
        pointer("out", out)?.write(hz_matrix::of(method(
            engine(handle)?.toolbox(),
            vectors,
            arguments::count(name, size)?,
        )?));
        Ok(())
    })
}

/// Gives the centres of k-means on count packed vectors, a row each. summary.seed seeds it. Free them with hz_matrix_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_kmeans_fit(
    handle: *const c_void,
    vectors: *const f32,
    count: c_int,
    dimensions: c_int,
    clusters: c_int,
    out: *mut *mut hz_matrix,
) -> c_int {
    unsafe {
        fit(
            handle,
            (vectors, count, dimensions),
            ("clusters", clusters),
            out,
            |toolbox, vectors, clusters| toolbox.fit_kmeans(vectors, clusters),
        )
    }
}

/// The same for a mixture of Gaussians. A row has one's means, then its variances, then its weight.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_mixture_fit(
    handle: *const c_void,
    vectors: *const f32,
    count: c_int,
    dimensions: c_int,
    clusters: c_int,
    out: *mut *mut hz_matrix,
) -> c_int {
    unsafe {
        fit(
            handle,
            (vectors, count, dimensions),
            ("clusters", clusters),
            out,
            |toolbox, vectors, clusters| Ok(toolbox.fit_mixture(vectors, clusters)?.to_matrix()),
        )
    }
}

/// The same for a product quantiser. Each of its 256 rows has one centroid of every subspace.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_quantizer_fit(
    handle: *const c_void,
    vectors: *const f32,
    count: c_int,
    dimensions: c_int,
    subspaces: c_int,
    out: *mut *mut hz_matrix,
) -> c_int {
    unsafe {
        fit(
            handle,
            (vectors, count, dimensions),
            ("subspaces", subspaces),
            out,
            |toolbox, vectors, subspaces| {
                Ok(toolbox.fit_quantiser(vectors, subspaces)?.centroids.into_owned())
            },
        )
    }
}

unsafe fn quantiser<'a>(centroids: *const f32, dimensions: c_int, subspaces: c_int) -> Result<Quantiser<'a>> {
    let centroids = unsafe { rows("centroids", centroids, CENTROIDS as c_int, dimensions) }?;
    Quantiser::new(centroids.into(), arguments::count("subspaces", subspaces)?)
}

/// Writes a code of subspaces bytes for each of count vectors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_quantizer_encode(
    handle: *const c_void,
    centroids: *const f32,
    dimensions: c_int,
    subspaces: c_int,
    vectors: *const f32,
    count: c_int,
    codes: *mut u8,
) -> c_int {
    boundary(|| unsafe {
        let made = engine(handle)?.toolbox().encode(
            &quantiser(centroids, dimensions, subspaces)?,
            rows("vectors", vectors, count, dimensions)?,
        )?;
        fill(array("codes", codes, made.len())?, made);
        Ok(())
    })
}

/// Nothing is verified here, so the similarity is the score, as under shortlist = 0.
unsafe fn write(results: *mut hz_result, top_k: usize, found: Vec<Vec<Scored>>) -> Result<()> {
    let hit =
        |&(index, score): &Scored| Hit { index, similarity: score.clamp(0.0, 1.0), score, ..Hit::default() };
    let rows: Vec<Vec<_>> = found.iter().map(|row| row.iter().map(hit).collect()).collect();
    unsafe {
        fill(
            array("results", results, rows.len().saturating_mul(top_k))?,
            rows.iter().flat_map(|hits| padded(hits, top_k)),
        )
    };
    Ok(())
}

/// Writes query_count * top_k results: for each query, the nearest of code_count codes. A score is 1 less half
/// the squared distance from the query to the code's centroids, which for vectors of length 1 is the cosine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_quantizer_search(
    handle: *const c_void,
    centroids: *const f32,
    dimensions: c_int,
    subspaces: c_int,
    queries: *const f32,
    query_count: c_int,
    codes: *const u8,
    code_count: c_int,
    top_k: c_int,
    results: *mut hz_result,
) -> c_int {
    boundary(|| unsafe {
        let quantiser = quantiser(centroids, dimensions, subspaces)?;
        let top_k = arguments::count("top_k", top_k)?;
        let codes = slice(
            "codes",
            codes,
            arguments::count("code_count", code_count)?.saturating_mul(subspaces as usize),
        )?;
        write(
            results,
            top_k,
            engine(handle)?.toolbox().search_codes(
                &quantiser,
                rows("queries", queries, query_count, dimensions)?,
                codes,
                top_k,
            )?,
        )
    })
}

/// Writes query_count * top_k results: for each query, the gallery's vectors of the highest cosine, which is the score.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_vectors_search(
    handle: *const c_void,
    queries: *const f32,
    query_count: c_int,
    gallery: *const f32,
    gallery_count: c_int,
    dimensions: c_int,
    top_k: c_int,
    results: *mut hz_result,
) -> c_int {
    boundary(|| unsafe {
        let queries = rows("queries", queries, query_count, dimensions)?;
        let gallery = rows("gallery", gallery, gallery_count, dimensions)?;
        let top_k = arguments::count("top_k", top_k)?;
        write(results, top_k, engine(handle)?.toolbox().search_vectors(queries, gallery, top_k)?)
    })
}
