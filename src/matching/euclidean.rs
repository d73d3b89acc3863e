//! Each query descriptor's exact nearest neighbour by Euclidean distance, as the DELF rule wants it.
//!
//! The exhaustive search compares int8 codes. A code lies within a known distance of its descriptor, so by
//! the triangle inequality only a few rows can be the nearest, and those are compared as floats.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::features::Floats;
use crate::simd::{Codes, Cpu, Isa, Panel, Survey, dispatch, squared_distance};

/// How neighbours are found. Both ways find the same ones, so a build without the tree uses the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Search {
    /// Every pair of descriptors is compared, in SIMD.
    Exhaustive,
    /// A kd-tree, as DELF uses; it is far slower.
    KdTree,
}

/// From the packed descriptors of a query and of a gallery image, and their length, to pairs of their rows, among which
/// are each query row's two nearest.
pub(crate) type TreeSearch = fn(&[f32], &[f32], usize) -> Result<Vec<(usize, usize)>>;

/// Which nearest neighbours are kept.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Filter {
    /// Those nearer than this.
    Distance(f32),
    /// Those nearer than this share of the second nearest's distance.
    Ratio(f32),
}

/// The nearest row so far, and the squared distances of it and of the second nearest.
#[derive(Clone, Copy)]
struct Nearest {
    row: usize,
    first: f32,
    second: f32,
}

impl Nearest {
    const NONE: Self = Self { row: usize::MAX, first: f32::INFINITY, second: f32::INFINITY };

    /// Ties go to the lower row. No row may be met twice.
    #[inline(always)]
    fn meet(&mut self, row: usize, squared: f32) {
        let is_nearer = (squared < self.first) | ((squared == self.first) & (row < self.row));
        self.row = if is_nearer { row } else { self.row };
        self.second = self.second.min(self.first.max(squared));
        self.first = self.first.min(squared);
    }

    fn passes(&self, filter: Filter) -> bool {
        match filter {
            Filter::Distance(limit) => self.first.sqrt() < limit,
            Filter::Ratio(ratio) => self.first.sqrt() < ratio * self.second.sqrt(),
        }
    }

    /// No row that is further than this can change the outcome.
    #[inline(always)]
    fn radius(&self, filter: Filter) -> f32 {
        match filter {
            Filter::Distance(limit) => self.first.sqrt().min(limit),
            Filter::Ratio(ratio) => self.second.sqrt().min(self.first.sqrt() / ratio),
        }
    }
}

/// A query's float descriptors, laid out once for any number of gallery images.
pub(crate) struct Euclidean<'a> {
    cpu: Cpu,
    floats: &'a Floats,
    panel: Panel,
    tree: Option<TreeSearch>,
}

impl<'a> Euclidean<'a> {
    pub fn new(cpu: Cpu, floats: &'a Floats, codes: &Codes, tree: Option<TreeSearch>) -> Self {
        Self { cpu, floats, panel: Panel::new(cpu, codes.view(0..codes.len())), tree }
    }

    /// The query and gallery index of each match, in the query's order. Descriptors are of one length.
    pub fn matches(&self, gallery: &Floats, codes: &Codes, filter: Filter) -> Result<Vec<[usize; 2]>> {
        if self.floats.values.is_empty() || gallery.values.is_empty() {
            return Ok(Vec::new());
        }
        let mut found = vec![Nearest::NONE; self.floats.values.len() / codes.dimensions()];
        match self.tree {
            Some(search) => {
                let rows = search(&self.floats.values, &gallery.values, codes.dimensions())?;
                dispatch!(self.cpu, isa => for (query, row) in rows {
                    found[query].meet(row, self.distance(isa, query, gallery, row, codes.dimensions()));
                });
            }
            None => dispatch!(self.cpu, isa => self.exhaust(isa, gallery, codes, filter, &mut found)),
        }
        let kept = found.iter().enumerate().filter(|(_, nearest)| nearest.passes(filter));
        Ok(kept.map(|(query, nearest)| [query, nearest.row]).collect())
    }

    #[inline(always)]
    fn distance<I: Isa>(&self, isa: I, query: usize, gallery: &Floats, row: usize, length: usize) -> f32 {
        squared_distance(
            isa,
            &self.floats.values[query * length..][..length],
            &gallery.values[row * length..][..length],
        )
    }

    #[inline(always)]
    fn exhaust<I: Isa>(
        &self,
        isa: I,
        gallery: &Floats,
        codes: &Codes,
        filter: Filter,
        found: &mut [Nearest],
    ) {
        let rows = codes.view(0..codes.len());
        let length = codes.dimensions();
        let unit = self.floats.lengths[1].max(f32::MIN_POSITIVE);
        let slack = self.floats.code_error(unit) + gallery.code_error(unit);
        let (mut survey, mut reach) = (Survey::new(rows.len()), [0.0; 32]);
        for (block, found) in found.chunks_mut(32).enumerate() {
            let [first, mut second] = survey.measure(isa, &self.panel, block, rows);
            if matches!(filter, Filter::Distance(_)) {
                second = first;
            }
            for (lane, nearest) in found.iter_mut().enumerate() {
                for &row in &[first[lane], second[lane]][..1 + usize::from(first[lane] != second[lane])] {
                    nearest
                        .meet(row.into(), self.distance(isa, 32 * block + lane, gallery, row.into(), length));
                }
                // No two codes are further apart than 3 units, and `min` also takes the place of a NaN.
                reach[lane] = (nearest.radius(filter) / unit + slack).min(3.0) * Codes::UNIT;
            }
            survey.within(
                isa,
                &reach[..found.len()],
                #[inline(always)]
                |lane, row| {
                    if row != usize::from(first[lane]) && row != usize::from(second[lane]) {
                        found[lane].meet(row, self.distance(isa, 32 * block + lane, gallery, row, length));
                    }
                },
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// Rows around a few centres, so that many are nearly as near as the nearest; some are copies, and
    /// some lie along one axis. Their lengths are from 1 to `longest`.
    fn crowded(rng: &mut ChaCha8Rng, rows: usize, length: usize, longest: f32) -> Vec<f32> {
        let mut values: Vec<f32> = Vec::new();
        for index in 0..rows {
            let (centre, spread) = (rng.random_range(0..3), [0.02, 0.6][index % 2]);
            let mut row: Vec<f32> = (0..length)
                .map(|axis| ((axis * (centre + 1)) as f32).cos() + spread * rng.random_range(-1.0..1.0f32))
                .collect();
            if rows.is_multiple_of(5) && index % 7 == 0 {
                row[1..].fill(0.0);
            }
            let scale =
                rng.random_range(1.0..=longest) / row.iter().map(|value| value * value).sum::<f32>().sqrt();
            row.iter_mut().for_each(|value| *value *= scale);
            if index > 0 && rng.random_bool(0.1) {
                row = values[..length].to_vec();
            }
            values.extend(row);
        }
        values
    }

    fn naive(cpu: Cpu, query: &[f32], gallery: &[f32], length: usize, filter: Filter) -> Vec<[usize; 2]> {
        let nearest = |(index, row): (usize, &[f32])| {
            let distances =
                gallery.chunks(length).map(|other| dispatch!(cpu, isa => squared_distance(isa, row, other)));
            let mut all: Vec<_> = distances.chain([f32::INFINITY]).zip(0..).collect();
            all.sort_by(|a, b| a.0.total_cmp(&b.0));
            let limit = match filter {
                Filter::Distance(limit) => limit,
                Filter::Ratio(ratio) => ratio * all[1].0.sqrt(),
            };
            (all[0].0.sqrt() < limit).then_some([index, all[0].1])
        };
        query.chunks(length).enumerate().filter_map(nearest).collect()
    }

    #[test]
    fn the_search_agrees_with_a_naive_one_on_every_instruction_set() {
        let (mut rng, mut matched) = (ChaCha8Rng::seed_from_u64(2), 0);
        for size in 1..=70 {
            for (length, longest) in [(size, 1.0), (40, 1.0), (128, 1.01), (24, 3.0)] {
                let sides = [size, 1 + 3 * (70 - size)].map(|rows| crowded(&mut rng, rows, length, longest));
                let [query, gallery] = sides.each_ref().map(|values| Floats::coded(values, length).unwrap());
                for filter in [Filter::Distance(0.4), Filter::Ratio(0.95)] {
                    let expected = naive(Cpu::available()[0], &sides[0], &sides[1], length, filter);
                    matched += expected.len();
                    for cpu in Cpu::available() {
                        let matcher = Euclidean::new(cpu, &query.0, &query.1, None);
                        let found = matcher.matches(&gallery.0, &gallery.1, filter).unwrap();
                        assert_eq!(found, expected, "{cpu:?} {filter:?} {size} {length}");
                    }
                }
            }
        }
        assert!(matched > 5000, "{matched}");
    }
}
