//! Groups a query's built-in descriptors into cells of 32 that lie near each other, by bisecting k-means with fixed sizes.
//! All of it is in integers, so that every machine finds the same cells.

use fearless_simd::i8x32;

use crate::features::SIFT_DIMENSIONS;
use crate::simd::{Codes, Cpu, Isa, dispatch, i16x32, prelude::*};

/// As many as a block of a panel holds.
const CELL_SIZE: usize = 32;
/// Steps of 2-means for each cut.
const ROUNDS: usize = 3;
/// A cut is fitted to at most so many members, whose sum fits in 16 bits.
const MAX_SAMPLED: usize = 256;

/// A descriptor, and the index of its feature.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub code: [i8; SIFT_DIMENSIONS],
    pub feature: u16,
}

impl Member {
    #[inline(always)]
    fn vector<I: Isa>(&self, isa: I) -> i16x32<I> {
        let (low, high) = i8x32::load_array_ref(isa, &self.code).widen();
        low.combine(high)
    }
}

/// Orders the members cell by cell, and gives the centre of each cell.
pub(super) fn arrange(cpu: Cpu, members: &mut [Member]) -> Codes {
    let mut centres = Codes::with_capacity(SIFT_DIMENSIONS, members.len().div_ceil(CELL_SIZE));
    let mut waiting = vec![members];
    while let Some(group) = waiting.pop() {
        if group.len() <= CELL_SIZE {
            centres.push(&dispatch!(cpu, isa => *mean(isa, group, None)).map(|value| value as i8));
            continue;
        }
        let lower_count = group.len().div_ceil(2 * CELL_SIZE) * CELL_SIZE;
        partition(group, &dispatch!(cpu, isa => keys_across_cut(isa, group)), lower_count);
        let (lower, upper) = group.split_at_mut(lower_count);
        waiting.extend([upper, lower]);
    }
    centres
}

/// For each member, where it lies along the direction that parts the group best. The low bits make the keys differ.
#[inline(always)]
fn keys_across_cut<I: Isa>(isa: I, group: &[Member]) -> Vec<i64> {
    let centre = mean(isa, group, None);
    let mut direction = group[0].vector(isa) - centre;
    for _ in 0..ROUNDS {
        direction = mean(isa, group, Some((direction, dot(centre, direction)))) - centre;
    }
    let mut keys = vec![0; group.len()];
    for (key, member) in keys.iter_mut().zip(group) {
        *key = i64::from(dot(member.vector(isa), direction)) << 16 | i64::from(member.feature);
    }
    keys
}

/// The mean of a sample of the group, or of those in it that lie `beyond` a threshold along a direction. Rounding towards 0 keeps
/// it in the range of a code.
#[inline(always)]
fn mean<I: Isa>(isa: I, group: &[Member], beyond: Option<(i16x32<I>, i32)>) -> i16x32<I> {
    let (mut sum, mut count) = (i16x32::splat(isa, 0), 0);
    for member in group.iter().step_by(group.len().div_ceil(MAX_SAMPLED).max(1)) {
        let vector = member.vector(isa);
        let weight = match beyond {
            Some((direction, threshold)) => i16::from(dot(vector, direction) > threshold),
            None => 1,
        };
        sum += vector * weight;
        count += weight;
    }
    let mut means = [0; SIFT_DIMENSIONS];
    for (mean, &sum) in means.iter_mut().zip(sum.iter()) {
        *mean = sum / count.max(1);
    }
    means.simd_into(isa)
}

#[inline(always)]
fn dot<I: Isa>(a: i16x32<I>, b: i16x32<I>) -> i32 {
    a.pairwise_dot_product(b).reduce_sum()
}

/// Moves the members with the `count` least keys to the front. Both parts keep their order.
fn partition(group: &mut [Member], keys: &[i64], count: usize) {
    let pivot = *keys.to_vec().select_nth_unstable(count).1;
    let (members, mut next) = (group.to_vec(), [0, count]);
    for (member, &key) in members.into_iter().zip(keys) {
        let place = &mut next[usize::from(key >= pivot)];
        group[*place] = member;
        *place += 1;
    }
}
