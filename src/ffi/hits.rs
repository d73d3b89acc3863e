//! What a gallery's search or list gives.

use std::ffi::CString;
use std::ptr::null;
use std::sync::Arc;

use libc::{c_char, c_int};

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

/// The library owns it, with its strings.
#[repr(C)]
pub struct hz_hits {
    pub rows: c_int,
    /// The length of each row: top_k, or the gallery's size if that is less.
    pub count: c_int,
    /// Row after row, each best first.
    pub hits: *const hz_hit,
}

#[repr(C)]
struct OwnedHits {
    rows: hz_hits,
    hits: Vec<hz_hit>,
    texts: Vec<CString>,
}

impl hz_hits {
    pub(super) fn of(rows: Vec<Vec<Found>>) -> Result<*mut Self> {
        let bytes =
            |Found { item, .. }: &Found| 192 + item.id.len() + item.label.as_ref().map_or(0, Vec::len);
        let _claim = memory::claim_if_large(rows.iter().flatten().map(bytes).sum(), "the results")?;
        let count = rows.iter().map(Vec::len).max().unwrap_or(0);
        let mut texts = Vec::new();
        let mut keep = |text: &Vec<u8>| {
            texts.push(CString::new(text.clone()).unwrap_or_default());
            texts[texts.len() - 1].as_ptr()
        };
        let mut hits = Vec::new();
        let padding = hz_hit { id: null(), label: null(), similarity: 0.0, score: 0.0, inliers: 0 };
        for row in &rows {
            let hit = |Found { item, hit: Hit { similarity, score, inliers, .. } }: &Found| {
                let id = keep(&item.id);
                let label = item.label.as_ref().map_or(null(), &mut keep);
                hz_hit { id, label, similarity: *similarity, score: *score, inliers: *inliers as c_int }
            };
            hits.extend(row.iter().map(hit).chain(std::iter::repeat(padding)).take(count));
        }
        let rows = Self { rows: rows.len() as c_int, count: count as c_int, hits: hits.as_ptr() };
        Ok(Box::into_raw(Box::new(OwnedHits { rows, hits, texts })).cast())
    }

    pub(super) fn of_items(items: Vec<Arc<Item>>) -> Result<*mut Self> {
        let hit = Hit { index: 0, similarity: 0.0, score: 0.0, inliers: 0 };
        Self::of(vec![items.into_iter().map(|item| Found { item, hit }).collect()])
    }
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_hits_free(hits: *mut hz_hits) {
    if !hits.is_null() {
        drop(unsafe { Box::from_raw(hits.cast::<OwnedHits>()) });
    }
}
