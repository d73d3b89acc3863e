//! Exact search by cosine.

use super::Rows;
use super::top_k::{Scored, TopK};
use crate::error::Result;
use crate::features::check_finite;
use crate::runtime::memory;
use crate::runtime::workers::Workers;
use crate::simd::products::{Block, Sink, WIDTH, Wide, dot};
use crate::simd::{Cpu, Isa, dispatch, prefetch};

/// With fewer queries, most lanes of a block would idle.
pub(super) const MIN_BLOCK: usize = 6;
/// So many floats of the gallery stay in the cache while every query is compared with them.
const CACHED_VALUES: usize = 1 << 16;
/// The gallery is asked for so many floats before it is needed.
const AHEAD: usize = 2048;
/// Queries that share one pass over the gallery.
const BATCH: usize = 8 * WIDTH;

/// For each query, the best `count` of a gallery's `rows`. `scan` offers a range of them to the top-k lists of each block of queries.
pub(super) fn best(
    workers: Workers,
    queries: Rows,
    [rows, count]: [usize; 2],
    scan: impl Fn(&[Rows], std::ops::Range<usize>, &mut [TopK]) -> Result<()> + Sync,
) -> Result<Vec<Vec<Scored>>> {
    if rows == 0 || count == 0 {
        return Ok(vec![Vec::new(); queries.len()]);
    }
    let _claim =
        memory::claim(48usize.saturating_mul(queries.len()).saturating_mul(count.min(rows)), "the results")?;
    let share = rows.div_ceil(workers.threads()).max(1024);
    let mut all = Vec::new();
    for batch in queries.chunks(BATCH) {
        let blocks: Vec<_> = batch.chunks(WIDTH).collect();
        let mut parts = workers.try_map((0..rows).step_by(share), |first| {
            let mut top_k: Vec<_> = blocks.iter().map(|block| TopK::new(block.len(), count)).collect();
            scan(&blocks, first..rows.min(first + share), &mut top_k).map(|()| top_k.into_iter())
        })?;
        for _ in &blocks {
            all.extend(TopK::merge(&parts.iter_mut().flat_map(Iterator::next).collect::<Vec<_>>()));
        }
    }
    Ok(all)
}

/// 1 over a row's length, 0 for a row of zeros, and NaN for one that is not finite or whose squares are not.
#[inline(always)]
fn inverse_length<I: Isa>(isa: I, row: &[f32]) -> f32 {
    match dot(isa, row, row) {
        0.0 => 0.0,
        f32::INFINITY => f32::NAN,
        squares => squares.sqrt().recip(),
    }
}

struct Scaled<'a>(&'a mut TopK, &'a [f32]);

impl<I: Isa> Sink<I> for Scaled<'_> {
    #[inline(always)]
    fn take(&mut self, isa: I, row: usize, [low, high]: Wide<I>) {
        self.0.offer_all(isa, row, [low * self.1[row], high * self.1[row]]);
    }
}

/// For each query, the `count` rows of the highest cosine.
pub(crate) fn nearest_by_cosine(
    cpu: Cpu,
    workers: Workers,
    queries: Rows,
    gallery: Rows,
    count: usize,
) -> Result<Vec<Vec<Scored>>> {
    check_finite("queries", queries.values, queries.dimensions)?;
    let _claim = memory::claim(size_of_val(queries.values), "the queries")?;
    let (dimensions, mut units) = (gallery.dimensions, queries.view().to_owned());
    units.outer_iter_mut().for_each(crate::index::normalise);
    best(workers, Rows::of(&units), [gallery.len(), count], |queries, range, top_k| {
        let transposed =
            |block: &Rows| (block.len() >= MIN_BLOCK).then(|| Block::new(block.values, dimensions));
        let (blocks, mut scales): (Vec<_>, _) = (queries.iter().map(transposed).collect(), Vec::new());
        // A few queries take each row as it comes from memory.
        let step = if blocks[0].is_some() {
            (CACHED_VALUES / dimensions).max(1).next_multiple_of(8)
        } else {
            (1024 / dimensions).max(1)
        };
        dispatch!(cpu, isa => { for first in range.clone().step_by(step) {
            let part = Rows { values: &gallery.values[first * dimensions..range.end.min(first + step) * dimensions], dimensions };
            scales.clear();
            for (index, row) in (first..).zip(part.iter()) {
                let ahead = gallery.values.get(index * dimensions + AHEAD..).unwrap_or_default();
                ahead[..dimensions.min(ahead.len())].chunks(256).for_each(|part| prefetch(bytemuck::cast_slice(part)));
                scales.push(inverse_length(isa, row));
            }
            if let Some(row) = scales.iter().position(|scale| scale.is_nan()) {
                return Err(crate::error::error!(Argument, "gallery[{}] holds NaN, or a value too large to square", first + row));
            }
            for ((block, queries), top_k) in blocks.iter().zip(queries).zip(&mut *top_k) {
                top_k.first = first;
                match block {
                    Some(block) => block.scan(isa, part.values, &mut Scaled(top_k, &scales)),
                    None => for query in 0..queries.len() {
                        for (row, scale) in scales.iter().enumerate() {
                            top_k.offer(query, row, dot(isa, queries.row(query), part.row(row)) * scale);
                        }
                    },
                }
            }
        } Ok(()) })
    })
}
