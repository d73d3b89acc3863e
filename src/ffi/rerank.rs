//! The re-rank calls.

use std::ptr::NonNull;

use libc::{c_char, c_int, c_void};

use super::arguments::{array, count, fill, optional_slice, slice};
use super::entry::{entries, entry};
use super::error::boundary;
use super::handle::engine;
use crate::engine::Shortlist;
use crate::error::Result;
use crate::pipeline::Hit;

/// One gallery entry in a query's ranking. Slots past the gallery's size hold index -1 and zeros.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct hz_result {
    pub index: c_int,
    /// From 0 to 1, never rising along a row; above 0.6 means verified: the same object.
    pub similarity: f32,
    /// What the shortlist was chosen by.
    pub score: f32,
    /// 0 where the entry was not on the shortlist or no transform was found.
    pub inliers: c_int,
}

/// 1 if the result, hit or pair that has this similarity and so many inliers is verified: the same object. Otherwise 0,
/// as under shortlist = 0, where a similarity is only a score.
#[unsafe(no_mangle)]
pub extern "C" fn hz_is_verified(similarity: f32, inliers: c_int) -> c_int {
    crate::verify::is_verified(similarity, inliers.max(0) as usize).into()
}

/// Exactly `top_k` results.
pub(super) fn padded(hits: &[Hit], top_k: usize) -> impl Iterator<Item = hz_result> {
    let result = |&Hit { index, similarity, score, inliers, .. }: &Hit| hz_result {
        index: index as c_int,
        similarity,
        score,
        inliers: inliers as c_int,
    };
    let padding = hz_result { index: -1, similarity: 0.0, score: 0.0, inliers: 0 };
    hits.iter().map(result).chain(std::iter::repeat(padding)).take(top_k)
}

unsafe fn rankings(
    handle: *const c_void,
    queries: &[*const c_void],
    gallery: &[*const c_void],
    top_k: usize,
) -> Result<Vec<Vec<Hit>>> {
    unsafe {
        let engine = engine(handle)?;
        engine.rerank(&entries(engine, "query", queries)?, &entries(engine, "gallery", gallery)?, top_k)
    }
}

/// A caller's `count` rows of `top_k` elements.
unsafe fn rows<T>(name: &str, rows: *mut *mut T, count: usize, top_k: usize) -> Result<Vec<NonNull<T>>> {
    let rows = unsafe { slice(name, rows, if top_k == 0 { 0 } else { count }) }?;
    rows.iter().enumerate().map(|(index, &row)| array(format_args!("{name}[{index}]"), row, top_k)).collect()
}

/// Ranks the gallery for each query.
///
/// An entry is the path of an image or features file, a pointer to an hz_image, or an hz_features*, and
/// kinds may be mixed. pSimilarity[q] and pIndex[q] are the caller's rows of nTopK elements, filled best
/// first; slots past the gallery's size hold index -1 and similarity 0. A similarity above 0.6 means
/// verified: the same object, unless the configuration has shortlist = 0. nTopK never changes who is verified.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_reRank_By_Geometric_Verification(
    pHandle: *const c_void,
    ppQuery: *mut *const c_char,
    nQuery: c_int,
    ppGallery: *mut *const c_char,
    nGallery: c_int,
    nTopK: c_int,
    pSimilarity: *mut *mut f32,
    pIndex: *mut *mut c_int,
) -> c_int {
    boundary(|| unsafe {
        let queries = slice("ppQuery", ppQuery.cast(), count("nQuery", nQuery)?)?;
        let gallery = slice("ppGallery", ppGallery.cast(), count("nGallery", nGallery)?)?;
        let top_k = count("nTopK", nTopK)?;
        let similarities = rows("pSimilarity", pSimilarity, queries.len(), top_k)?;
        let indices = rows("pIndex", pIndex, queries.len(), top_k)?;
        for ((hits, similarities), indices) in
            rankings(pHandle, queries, gallery, top_k)?.iter().zip(similarities).zip(indices)
        {
            fill(similarities, padded(hits, top_k).map(|result| result.similarity));
            fill(indices, padded(hits, top_k).map(|result| result.index));
        }
        Ok(())
    })
}

/// The same ranking as hz_reRank_By_Geometric_Verification, into query_count * top_k results.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_rerank(
    handle: *const c_void,
    queries: *const *const c_void,
    query_count: c_int,
    gallery: *const *const c_void,
    gallery_count: c_int,
    top_k: c_int,
    results: *mut hz_result,
) -> c_int {
    boundary(|| unsafe {
        let queries = slice("queries", queries, count("query_count", query_count)?)?;
        let gallery = slice("gallery", gallery, count("gallery_count", gallery_count)?)?;
        let top_k = count("top_k", top_k)?;
        let results = array("results", results, queries.len().saturating_mul(top_k))?;
        fill(results, rankings(handle, queries, gallery, top_k)?.iter().flat_map(|hits| padded(hits, top_k)));
        Ok(())
    })
}

/// An entry that another thread may read.
#[repr(transparent)]
struct Unread(*const c_void);

// SAFETY: entries are only read, and the caller keeps them valid during the call.
unsafe impl Sync for Unread {}

/// Re-ranks a caller's own candidates for one query, into top_k results.
///
/// scores holds one initial score for each gallery entry, higher being better; NULL means that the entries
/// come best first. The best entries, as many as the configuration's `shortlist`, are verified, passing
/// over the indices in junk. No other entry is read, so the others may be NULL; they keep a place in the
/// ranking by their scores.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_shortlist_rerank(
    handle: *const c_void,
    query: *const c_void,
    gallery: *const *const c_void,
    gallery_count: c_int,
    scores: *const f32,
    junk: *const c_int,
    junk_count: c_int,
    top_k: c_int,
    results: *mut hz_result,
) -> c_int {
    boundary(|| unsafe {
        let engine = engine(handle)?;
        let gallery = slice("gallery", gallery.cast::<Unread>(), count("gallery_count", gallery_count)?)?;
        let junk = slice("junk", junk, count("junk_count", junk_count)?)?;
        let junk = junk.iter().map(|&index| count("an index in junk", index)).collect::<Result<Vec<_>>>()?;
        let shortlist = Shortlist { scores: optional_slice("scores", scores, gallery.len())?, junk: &junk };
        let top_k = count("top_k", top_k)?;
        let results = array("results", results, top_k)?;
        let entry_at = |index: usize| entry(engine, format_args!("gallery[{index}]"), gallery[index].0);
        let hits = engine.rerank_shortlist(
            &entry(engine, "query", query)?,
            gallery.len(),
            entry_at,
            shortlist,
            top_k,
        )?;
        fill(results, padded(&hits, top_k));
        Ok(())
    })
}
