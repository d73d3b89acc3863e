//! The best rows of a scan, for one query or for a block of them at once.

use crate::runtime::order::{falling, least};
use crate::simd::products::{Lanes, WIDTH, Wide};
use crate::simd::{Isa, lanes_of, prelude::*};

/// A row's index and its score.
pub type Scored = (usize, f32);

pub(crate) struct TopK {
    count: usize,
    /// Rows are numbered from here.
    pub first: usize,
    /// For each query, the score that a row must pass.
    thresholds: Lanes,
    found: Vec<Vec<u64>>,
}

impl TopK {
    /// Keeps `count` rows, which is not 0, for each of so many queries.
    pub fn new(queries: usize, count: usize) -> Self {
        let mut thresholds = Lanes([[f32::INFINITY; 16]; 2]);
        thresholds.0.as_flattened_mut()[..queries.min(WIDTH)].fill(f32::NEG_INFINITY);
        Self { count, first: 0, thresholds, found: vec![Vec::new(); queries] }
    }

    #[inline(always)]
    pub fn offer_all<I: Isa>(&mut self, isa: I, row: usize, scores: Wide<I>) {
        let thresholds = self.thresholds.load(isa);
        for lane in lanes_of(
            scores[0].simd_gt(thresholds[0]).to_bitmask()
                | scores[1].simd_gt(thresholds[1]).to_bitmask() << 16,
        ) {
            self.keep(lane, row, scores[lane / 16][lane % 16]);
        }
    }

    #[inline(always)]
    pub fn offer(&mut self, query: usize, row: usize, score: f32) {
        if score > self.thresholds.0.as_flattened()[query] {
            self.keep(query, row, score);
        }
    }

    #[inline(never)]
    fn keep(&mut self, query: usize, row: usize, score: f32) {
        let found = &mut self.found[query];
        found.push(u64::from(falling(score)) << 32 | (self.first + row) as u64);
        if found.len() / 2 >= self.count {
            self.thresholds.0.as_flattened_mut()[query] =
                unfalling((*found.select_nth_unstable(self.count - 1).1 >> 32) as u32);
            found.truncate(self.count);
        }
    }

    /// For each query, the best of all `parts`, best first.
    pub fn merge(parts: &[Self]) -> impl Iterator<Item = Vec<Scored>> {
        (0..parts[0].found.len()).map(move |query| {
            let all = parts.iter().flat_map(|part| &part.found[query]).copied().collect();
            least(all, parts[0].count)
                .into_iter()
                .map(|both| (both as u32 as usize, unfalling((both >> 32) as u32)))
                .collect()
        })
    }
}

/// The score that [`falling`] made a key of.
pub(super) fn unfalling(key: u32) -> f32 {
    f32::from_bits(if key >> 31 == 0 { key ^ (u32::MAX >> 1) } else { key })
}
