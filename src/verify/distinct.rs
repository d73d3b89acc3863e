//! What one inlier is worth: less if it is ambiguous, and nothing if another has its place.

use crate::matching::Match;

/// Inliers that share a square of this size count once.
const SQUARE_PX: f32 = 14.0;
const GRID: usize = 64;

/// The squares of an image that already hold an inlier.
pub(super) struct Occupancy([u64; GRID]);

impl Occupancy {
    pub const EMPTY: Self = Self([0; GRID]);

    fn place(point: [f32; 2]) -> (usize, u64) {
        let [x, y] = point.map(|value| ((value / SQUARE_PX) as u32 as usize).min(GRID - 1));
        (y, 1 << x)
    }

    pub fn holds(&self, point: [f32; 2]) -> bool {
        let (row, bit) = Self::place(point);
        self.0[row] & bit != 0
    }

    pub fn count(&self) -> u32 {
        self.0.iter().map(|row| row.count_ones()).sum()
    }

    pub fn fill(&mut self, point: [f32; 2]) {
        let (row, bit) = Self::place(point);
        self.0[row] |= bit;
    }
}

/// 1 for a match without a near rival, down to 0.2 for one with an equal.
pub(super) fn worth(found: &Match) -> f32 {
    (0.2 + (1.0 - found.squared_ratio) * 4.0 / 3.0).min(1.0)
}
