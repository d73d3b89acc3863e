//! One pair in detail.

use libc::{c_char, c_int, c_void};

use super::arguments::pointer;
use super::entry::entry;
use super::error::boundary;
use super::handle::engine;

/// What hz_pair_verify found. The library owns it; later versions may add fields at its end.
#[repr(C)]
pub struct hz_pair {
    /// Above 0.6 it is the pair's similarity in any ranking; below, a ranking adds the shortlist's score.
    pub similarity: f32,
    /// 0 if no transform was found.
    pub inliers: c_int,
    /// The homography from query pixels to gallery pixels, by rows, its last element 1. All 0 if none was found.
    pub transform: [f64; 9],
    /// For each inlier: x and y in the query, then x and y in the gallery image.
    pub points: *const f32,
    /// For each inlier: the index of its feature in the query, then in the gallery image.
    pub indices: *const c_int,
    /// The putative matches, from which geometry chose the inliers.
    pub match_count: c_int,
    /// For each of them: the index of its feature in the query, then in the gallery image.
    pub matches: *const c_int,
    /// Why the pair is not verified, in words; NULL if it is.
    pub refusal: *const c_char,
    /// The small squares in which the aligned images differ. A verified pair may have some, as where the object is covered.
    pub difference_count: c_int,
    /// For each of them: the x and y of its centre in the query, then in the gallery image.
    pub differences: *const f32,
}

#[repr(C)]
struct OwnedPair {
    pair: hz_pair,
    points: [Vec<[[f32; 2]; 2]>; 2],
    indices: [Vec<c_int>; 2],
}

/// Verifies one pair of entries. Free the result with hz_pair_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_pair_verify(
    handle: *const c_void,
    query: *const c_void,
    gallery: *const c_void,
    out: *mut *mut hz_pair,
) -> c_int {
    boundary(|| unsafe {
        let engine = engine(handle)?;
        let out = pointer("out", out)?;
        let report =
            engine.verify_pair(&entry(engine, "query", query)?, &entry(engine, "gallery", gallery)?)?;
        let indices = [&report.inliers, &report.matches]
            .map(|pairs| pairs.as_flattened().iter().map(|&index| index as c_int).collect::<Vec<_>>());
        let differences: Vec<_> = report.differences.iter().map(|difference| difference.centres).collect();
        let pair = hz_pair {
            similarity: report.similarity,
            inliers: report.inliers.len() as c_int,
            transform: report.transform.map(|transform| transform.rows()).unwrap_or_default(),
            points: report.points.as_ptr().cast(),
            indices: indices[0].as_ptr(),
            match_count: report.matches.len() as c_int,
            matches: indices[1].as_ptr(),
            refusal: report.refusal.map_or(std::ptr::null(), |refusal| refusal.text().as_ptr()),
            difference_count: differences.len() as c_int,
            differences: differences.as_ptr().cast(),
        };
        out.write(
            Box::into_raw(Box::new(OwnedPair { pair, points: [report.points, differences], indices })).cast(),
        );
        Ok(())
    })
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_pair_free(pair: *mut hz_pair) {
    if !pair.is_null() {
        drop(unsafe { Box::from_raw(pair.cast::<OwnedPair>()) });
    }
}
