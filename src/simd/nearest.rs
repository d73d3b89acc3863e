//! Nearest neighbours between a [`Panel`] and rows of codes. Ties go to the lower index.

use fearless_simd::{i16x32, prelude::*};

use super::panel::USUAL_STEPS;
use super::{CodesView, Isa, Panel, Probes, dispatch, lanes_of};

/// Rows handled together: enough independent sums to hide the latency of the dot product.
pub(super) const TILE_ROWS: usize = 4;

/// 32 lanes on a cache line of their own.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Lanes(pub [i16; 32]);

/// The outcome of a search in both directions.
pub(crate) struct Neighbours<'a> {
    panel: &'a Panel,
    /// For each block: each lane's closeness to its nearest and second nearest row, and the nearest row.
    blocks: Vec<[[i16; 32]; 3]>,
    /// For each row: its greatest closeness in each lane, over all blocks.
    rows: Vec<Lanes>,
}

/// A panel code and its nearest row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Neighbour {
    pub lane: u16,
    pub row: u16,
    /// Half their squared distance.
    pub distance: u16,
    /// That over the distance of the nearest rival. In a mutual search the row's rivals count too, and are sought in the
    /// other 31 lanes of the blocks, which makes them free to find.
    pub squared_ratio: f32,
}

impl Neighbours<'_> {
    /// The nearest row to each of the panel's codes.
    pub fn nearest(&self) -> impl Iterator<Item = u16> {
        self.blocks.iter().flat_map(|[_, _, rows]| rows).take(self.panel.len).map(|&row| row as u16)
    }

    /// Half the squared distance from one of the panel's codes to its nearest row.
    #[inline(always)]
    pub fn least_distance(&self, lane: usize) -> u16 {
        self.blocks[lane / 32][0][lane % 32].min(0).unsigned_abs()
    }

    /// How many of the panel's codes, and how many of the rows, have a neighbour nearer than this half squared distance.
    pub fn count_within(&self, distance: i16) -> [usize; 2] {
        let mut counts = [0; 2];
        dispatch!(self.panel.cpu, isa => {
            for [first, ..] in &self.blocks {
                counts[0] += i16x32::load_array_ref(isa, first).simd_gt(-distance).to_bitmask().count_ones() as usize;
            }
            for row in &self.rows {
                counts[1] += usize::from(i16x32::load_array_ref(isa, &row.0).simd_gt(-distance).any_true());
            }
        });
        counts
    }

    /// Each of the panel's codes with its nearest row, if the squared ratio to the second nearest row is below the limit.
    pub fn one_way(&self, max_squared_ratio: f32) -> Vec<Neighbour> {
        let lanes = self
            .blocks
            .iter()
            .flat_map(|block| (0..32).map(|lane| block.each_ref().map(|values| values[lane])));
        let found =
            (0..=u16::MAX).zip(lanes).take(self.panel.len).map(|(lane, [first, second, row])| Neighbour {
                lane,
                row: row as u16,
                distance: first.min(0).unsigned_abs(),
                squared_ratio: distance(first) / distance(second),
            });
        found.filter(|found| found.squared_ratio < max_squared_ratio).collect()
    }

    /// The mutual nearest neighbours whose squared ratio is below the limit, in the panel's order.
    pub fn mutual(&self, max_squared_ratio: f32) -> Vec<Neighbour> {
        let mut found = vec![Neighbour { lane: 0, row: 0, distance: 0, squared_ratio: 0.0 }; self.panel.len];
        let mut kept = 0;
        dispatch!(self.panel.cpu, isa => for (block, [first, second, rows]) in self.blocks.iter().enumerate() {
            let mut passing = 0;
            for lane in 0..32 {
                passing |= u32::from(distance(first[lane]) < max_squared_ratio * distance(second[lane])) << lane;
            }
            for lane in lanes_of(passing.into()) {
                let mut rivals = i16x32::load_array_ref(isa, &self.rows[usize::from(rows[lane] as u16)].0);
                let is_nearest = rivals[lane] == first[lane];
                rivals = isa.from_bitmask_mask16x32(1 << lane).select(i16x32::splat(isa, second[lane]), rivals);
                let squared_ratio = distance(first[lane]) / distance(rivals.reduce_max());
                found[kept] = Neighbour { lane: (block * 32 + lane) as u16, row: rows[lane] as u16, distance: first[lane].min(0).unsigned_abs(), squared_ratio };
                kept += usize::from(is_nearest & (squared_ratio < max_squared_ratio));
            }
        });
        found.truncate(kept);
        found
    }
}

/// The 1 added makes a tie at distance 0 as ambiguous as any other tie.
#[inline(always)]
fn distance(closeness: i16) -> f32 {
    1.0 - f32::from(closeness.min(0))
}

/// The two nearest rows of a block's lanes, so far.
struct Best<I: Isa> {
    first: i16x32<I>,
    second: i16x32<I>,
    row: i16x32<I>,
}

impl<I: Isa> Best<I> {
    #[inline(always)]
    fn meet(&mut self, isa: I, closeness: i16x32<I>, row: u16, nearest_to_rows: &mut [Lanes]) {
        let nearest_to_row = &mut nearest_to_rows[usize::from(row)];
        self.row = closeness.simd_gt(self.first).select(i16x32::splat(isa, row as i16), self.row);
        self.second = self.second.max(self.first.min(closeness));
        self.first = self.first.max(closeness);
        nearest_to_row.0 = closeness.max(nearest_to_row.0).into();
    }
}

impl Panel {
    /// The neighbours of each of the panel's codes among at most 2¹⁶ rows; none if there are no rows.
    pub fn neighbours(&self, rows: CodesView) -> Neighbours<'_> {
        self.probed_neighbours(rows, None)
    }

    /// The same, but a block meets only the rows that probe it, if there are `probes`.
    pub fn probed_neighbours(&self, rows: CodesView, probes: Option<&Probes>) -> Neighbours<'_> {
        if rows.len() == 0 {
            return Neighbours { panel: self, blocks: Vec::new(), rows: Vec::new() };
        }
        dispatch!(self.cpu, isa => match rows.steps {
            USUAL_STEPS => self.neighbours_on(isa, rows.with_steps(USUAL_STEPS), probes),
            _ => self.neighbours_on(isa, rows, probes),
        })
    }

    #[inline(always)]
    fn neighbours_on<I: Isa>(&self, isa: I, rows: CodesView, probes: Option<&Probes>) -> Neighbours<'_> {
        let far = i16x32::splat(isa, i16::MIN);
        let mut nearest_to_rows = vec![Lanes(*far); rows.len()];
        let mut blocks = Vec::with_capacity(self.blocks());
        let mut indices: Vec<_> = (0..rows.len()).map(|index| index as u16).collect();
        for number in 0..self.blocks() {
            let count = probes.map_or(rows.len(), |probes| probes.list(number, &mut indices));
            let block = self.block(number, rows.steps);
            let mut best = Best { first: far, second: far, row: i16x32::splat(isa, 0) };
            let (tiles, rest) = indices[..count].as_chunks::<TILE_ROWS>();
            for tile in tiles {
                let closeness = block.closeness(isa, rows, tile.map(usize::from));
                for (&closeness, &index) in closeness.iter().zip(tile) {
                    best.meet(isa, closeness, index, &mut nearest_to_rows);
                }
            }
            for &index in rest {
                best.meet(isa, block.closeness(isa, rows, [index.into()])[0], index, &mut nearest_to_rows);
            }
            blocks.push([best.first.into(), best.second.into(), best.row.into()]);
        }
        Neighbours { panel: self, blocks, rows: nearest_to_rows }
    }

    /// Adds the `count` codes of the panel that are nearest to one row to `found`, nearest first, as
    /// half the squared distance times 2¹⁶, plus `base` and the index. The panel holds at most [`Self::MAX_SEARCHED`] codes.
    #[inline(always)]
    pub fn nearest_to<I: Isa>(&self, isa: I, row: CodesView, count: usize, base: u16, found: &mut Vec<u32>) {
        let far = i16x32::splat(isa, i16::MIN);
        let mut all = [far; Self::MAX_SEARCHED / 32];
        let all = &mut all[..self.blocks()];
        for (block, closeness) in all.iter_mut().enumerate() {
            *closeness = self.block(block, row.steps).closeness(isa, row, [0])[0];
        }
        for _ in 0..count.min(self.len) {
            let mut top = far;
            for &closeness in &*all {
                top = top.max(closeness);
            }
            let top = top.reduce_max();
            for (block, closeness) in all.iter_mut().enumerate() {
                if let Some(lane) = lanes_of(closeness.simd_eq(top).to_bitmask()).next() {
                    *closeness = isa.from_bitmask_mask16x32(1 << lane).select(far, *closeness);
                    found.push(
                        u32::from(top.min(0).unsigned_abs()) << 16
                            | u32::from(base + (block * 32 + lane) as u16),
                    );
                    break;
                }
            }
        }
    }

    pub const MAX_SEARCHED: usize = 256;
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::super::{Codes, Cpu};
    use super::*;

    /// Dense codes, and sparse ones whose components reach the limit of the range.
    fn random_codes(rng: &mut ChaCha8Rng, dimensions: usize, rows: usize) -> Codes {
        let mut codes = Codes::with_capacity(dimensions, rows);
        let mut code = vec![0; dimensions];
        for _ in 0..rows {
            let filled = if rng.random_bool(0.3) { 2 } else { dimensions };
            let values: Vec<f32> =
                (0..dimensions).map(|i| if i < filled { rng.random_range(-1.0..1.0) } else { 0.0 }).collect();
            Codes::quantise(&values, 200.0, &mut code);
            codes.push(&code);
        }
        codes
    }

    fn closeness(a: &[i8], b: &[i8]) -> i32 {
        let dot =
            |a: &[i8], b: &[i8]| a.iter().zip(b).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum::<i32>();
        dot(a, b) - dot(a, a) / 2 - dot(b, b) / 2
    }

    /// Indices of `codes` by falling closeness to `code`, with half the squared distances.
    fn ranked(code: &[i8], codes: &Codes) -> Vec<(u16, u16)> {
        let mut all: Vec<_> = codes.rows().map(|other| -closeness(code, other)).zip(0..).collect();
        all.sort_unstable();
        all.into_iter().map(|(distance, index)| (distance.max(0) as u16, index)).collect()
    }

    fn naive_mutual(lanes: &Codes, rows: &Codes, lane: u16) -> Option<Neighbour> {
        let forward = ranked(lanes.row(lane.into()), rows);
        let (distance, row) = forward[0];
        let backward = ranked(rows.row(row.into()), lanes);
        let rivals = backward.iter().filter(|(_, other)| other % 32 != lane % 32).chain(&forward[1..]);
        let rival = rivals.map(|&(distance, _)| distance).min().unwrap_or(1 << 15);
        let squared_ratio = (f32::from(distance) + 1.0) / (f32::from(rival) + 1.0);
        (backward[0].0 == distance && squared_ratio < 0.95).then_some(Neighbour {
            lane,
            row,
            distance,
            squared_ratio,
        })
    }

    fn naive_one_way(lanes: &Codes, rows: &Codes) -> Vec<(u16, u16)> {
        let passes = |(lane, code)| {
            let all = ranked(code, rows);
            let rival = all.get(1).map_or(1 << 15, |&(distance, _)| distance);
            ((f32::from(all[0].0) + 1.0) / (f32::from(rival) + 1.0) < 0.9).then_some((lane, all[0].1))
        };
        (0..).zip(lanes.rows()).filter_map(passes).collect()
    }

    #[test]
    fn a_block_meets_the_rows_that_are_nearly_as_close_to_its_centre_as_to_any() {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        for (blocks, size) in [(1, 1), (3, 31), (4, 64), (7, 97), (9, 200), (30, 130)] {
            let [centres, rows] = [blocks, size].map(|count| random_codes(&mut rng, 32, count));
            let probes = |block: usize, row: &[i8]| {
                let nearest = centres.rows().map(|centre| closeness(centre, row)).max().unwrap();
                closeness(centres.row(block), row) >= nearest - 2000
            };
            for (cpu, block) in
                Cpu::available().into_iter().flat_map(|cpu| (0..blocks).map(move |b| (cpu, b)))
            {
                let all = 0..size as u16;
                let probing: Vec<_> =
                    all.clone().filter(|&row| probes(block, rows.row(row.into()))).collect();
                let mut listed = vec![0; size];
                let count = Probes::new(cpu, centres.view(0..blocks), rows.view(0..size), 2000)
                    .list(block, &mut listed);
                assert_eq!(
                    listed[..count],
                    if probing.len() < 16 { all.collect() } else { probing },
                    "{cpu:?}"
                );
            }
        }
    }

    #[test]
    fn every_instruction_set_agrees_with_a_naive_search_at_every_size() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for size in 1..=70 {
            for dimensions in [size, 32, 128 + size] {
                let lanes = random_codes(&mut rng, dimensions, size);
                let rows = random_codes(&mut rng, dimensions, 71 - size);
                let nearest: Vec<_> = lanes.rows().map(|code| ranked(code, &rows)[0].1).collect();
                let mutual: Vec<_> =
                    (0..size as u16).filter_map(|lane| naive_mutual(&lanes, &rows, lane)).collect();
                for cpu in Cpu::available() {
                    let panel = Panel::new(cpu, lanes.view(0..size));
                    let neighbours = panel.neighbours(rows.view(0..rows.len()));
                    assert_eq!(neighbours.nearest().collect::<Vec<_>>(), nearest, "{cpu:?}");
                    assert_eq!(neighbours.mutual(0.95), mutual, "{cpu:?}");
                    let one_way = neighbours.one_way(0.9).into_iter().map(|found| (found.lane, found.row));
                    assert_eq!(one_way.collect::<Vec<_>>(), naive_one_way(&lanes, &rows), "{cpu:?}");
                    let within = |ours: &Codes, theirs| {
                        ours.rows().filter(|code| ranked(code, theirs)[0].0 < 9000).count()
                    };
                    assert_eq!(
                        neighbours.count_within(9000),
                        [within(&lanes, &rows), within(&rows, &lanes)],
                        "{cpu:?}"
                    );
                    let mut found = Vec::new();
                    dispatch!(cpu, isa => panel.nearest_to(isa, rows.view(0..1), 3, 0, &mut found));
                    let found: Vec<_> =
                        found.iter().map(|&both| ((both >> 16) as u16, both as u16)).collect();
                    assert_eq!(found, ranked(rows.row(0), &lanes)[..size.min(3)], "{cpu:?}");
                }
            }
        }
    }
}
