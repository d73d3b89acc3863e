//! What a gallery's search or list gives.

use std::ptr::null;
use std::sync::Arc;

use libc::{c_char, c_int};

use super::kept::{Kept, hz_data};
use crate::engine::Found;
use crate::error::Result;
use crate::gallery::Item;
use crate::pipeline::Hit;
use crate::runtime::memory;

/// One entry of a gallery. The metrics are those of hz_result, and 0 in a list.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hz_hit {
    /// NULL pads a row, which happens only if the gallery changed between the queries of one call.
    pub id: *const c_char,
    /// NULL for none.
    pub label: *const c_char,
    pub similarity: f32,
    pub score: f32,
    pub inliers: c_int,
}

/// The library owns it, with its strings; later versions may add fields at its end.
#[repr(C)]
pub struct hz_hits {
    pub rows: c_int,
    /// The length of each row: top_k, or the gallery's size if that is less.
    pub count: c_int,
    /// Row after row, each best first.
    pub hits: *const hz_hit,
    /// For each hit, 8 values: x and y of the entry's corners in the query, clockwise from its top left. NaN without inliers.
    pub outlines: *const f32,
    /// For each hit, its entry's data. A list has none.
    pub data: *const hz_data,
}

#[repr(C)]
struct OwnedHits {
    rows: hz_hits,
    hits: Vec<hz_hit>,
    outlines: Vec<[[f32; 2]; 4]>,
    data: Vec<hz_data>,
    kept: Kept,
}

impl hz_hits {
    pub(super) fn of(rows: Vec<Vec<Found>>) -> Result<*mut Self> {
        let bytes = |Found { item, data, .. }: &Found| {
            288 + item.id.len() + item.label.as_ref().map_or(0, Vec::len) + data.len()
        };
        let _claim = memory::claim_if_large(rows.iter().flatten().map(bytes).sum(), "the results")?;
        let count = rows.iter().map(Vec::len).max().unwrap_or(0);
        let (mut hits, mut outlines, mut data, mut kept) =
            (Vec::new(), Vec::new(), Vec::new(), Kept::default());
        for found in rows.iter().flat_map(|row| (0..count).map(|place| row.get(place))) {
            let Hit { similarity, score, inliers, outline, .. } =
                found.map(|found| found.hit).unwrap_or_default();
            let [id, label] = found.map_or([null(); 2], |found| kept.item(&found.item));
            hits.push(hz_hit { id, label, similarity, score, inliers: inliers as c_int });
            outlines.push(outline.map_or([[f32::NAN; 2]; 4], |outline| outline.0));
            data.push(kept.data(found.map_or(&[], |found| &found.data)));
        }
        let rows = Self {
            rows: rows.len() as c_int,
            count: count as c_int,
            hits: hits.as_ptr(),
            outlines: outlines.as_ptr().cast(),
            data: data.as_ptr(),
        };
        Ok(Box::into_raw(Box::new(OwnedHits { rows, hits, outlines, data, kept })).cast())
    }

    pub(super) fn of_items(items: Vec<Arc<Item>>) -> Result<*mut Self> {
        Self::of(vec![
            items
                .into_iter()
                .map(|item| Found { item, hit: Hit::default(), data: Default::default() })
                .collect(),
        ])
    }
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_hits_free(hits: *mut hz_hits) {
    if !hits.is_null() {
        drop(unsafe { Box::from_raw(hits.cast::<OwnedHits>()) });
    }
}
