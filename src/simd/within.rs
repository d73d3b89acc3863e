//! The rows that lie within a distance of each of a [`Panel`]'s codes, where that distance depends on
//! which rows are nearest.

use fearless_simd::{i16x32, prelude::*};

use super::nearest::{Lanes, TILE_ROWS};
use super::panel::consecutive;
use super::{CodesView, Isa, Panel, lanes_of};

/// The closeness of one block of a panel to each of some rows.
pub(crate) struct Survey {
    closeness: Vec<Lanes>,
    hits: Vec<(u16, u32)>,
}

/// The closeness and index of the two nearest rows of a block's lanes, so far.
struct TwoNearest<I: Isa> {
    closeness: [i16x32<I>; 2],
    rows: [i16x32<I>; 2],
    next_row: i16x32<I>,
}

impl<I: Isa> TwoNearest<I> {
    #[inline(always)]
    fn meet(&mut self, closeness: i16x32<I>, kept: &mut Lanes) {
        let ([first, second], row) = (self.closeness, self.next_row);
        let (is_first, is_second) = (closeness.simd_gt(first), closeness.simd_gt(second));
        self.rows = [
            is_first.select(row, self.rows[0]),
            is_first.select(self.rows[0], is_second.select(row, self.rows[1])),
        ];
        self.closeness = [first.max(closeness), second.max(first.min(closeness))];
        self.next_row += 1;
        kept.0 = closeness.into();
    }
}

impl Survey {
    /// For at least one row, and at most 2¹⁶.
    pub fn new(rows: usize) -> Self {
        Self { closeness: vec![Lanes([0; 32]); rows], hits: vec![(0, 0); rows] }
    }

    /// Measures a block against the rows, and gives each lane's nearest and second nearest. With one row,
    /// that is both.
    #[inline(always)]
    pub fn measure<I: Isa>(
        &mut self,
        isa: I,
        panel: &Panel,
        block: usize,
        rows: CodesView,
    ) -> [[u16; 32]; 2] {
        let (far, zero) = (i16x32::splat(isa, i16::MIN), i16x32::splat(isa, 0));
        let mut nearest = TwoNearest { closeness: [far; 2], rows: [zero; 2], next_row: zero };
        let block = panel.block(block, rows.steps);
        let (tiles, rest) = self.closeness.as_chunks_mut::<TILE_ROWS>();
        for (tile, kept) in tiles.iter_mut().enumerate() {
            let closeness = block.closeness::<I, TILE_ROWS>(isa, rows, consecutive(tile * TILE_ROWS));
            for (&closeness, kept) in closeness.iter().zip(kept) {
                nearest.meet(closeness, kept);
            }
        }
        for (index, kept) in (tiles.len() * TILE_ROWS..).zip(rest) {
            nearest.meet(block.closeness(isa, rows, [index])[0], kept);
        }
        bytemuck::cast([*nearest.rows[0], *nearest.rows[1]])
    }

    /// Calls `visit` with each lane and row of the measured block whose codes are no further apart than that
    /// lane's `reach`, and perhaps with a few more. Lanes past the end of `reach` are left out.
    #[inline(always)]
    pub fn within<I: Isa>(&mut self, isa: I, reach: &[f32], mut visit: impl FnMut(usize, usize)) {
        let mut least = [i16::MAX; 32];
        for (least, reach) in least.iter_mut().zip(reach) {
            *least = (-0.5 * reach * reach - 1.0) as i16;
        }
        let (least, mut count) = (i16x32::load_array_ref(isa, &least), 0);
        for (row, closeness) in self.closeness.iter().enumerate() {
            let lanes = i16x32::load_array_ref(isa, &closeness.0).simd_ge(least).to_bitmask() as u32;
            self.hits[count] = (row as u16, lanes);
            count += usize::from(lanes != 0);
        }
        for &(row, lanes) in &self.hits[..count] {
            for lane in lanes_of(lanes.into()) {
                visit(lane, row.into());
            }
        }
    }
}
