//! Codes laid out for the kernel that compares one row with 32 of them at once.

use fearless_simd::{i16x32, prelude::*};

use super::codes::{MAX_COMPONENT, squared_length};
use super::isa::{Isa, Slab};
use super::{CodesView, Cpu, dispatch};

/// Groups of four dimensions in a built-in descriptor, for which the kernels are unrolled.
pub(super) const USUAL_STEPS: usize = 8;

/// How many consecutive dimensions of one code lie side by side in a [`Slab`], and the bits of each that are flipped.
#[inline(always)]
pub(super) fn layout<I: Isa>(_: I, cpu: Cpu) -> (usize, u8) {
    match cpu {
        #[cfg(target_arch = "aarch64")]
        Cpu::NeonDot(..) => (super::arm::Dot::GROUP, super::arm::Dot::FLIP),
        _ => (I::GROUP, 0),
    }
}

/// Transposed codes, 32 to a block.
pub(crate) struct Panel {
    pub(super) cpu: Cpu,
    pub(super) len: usize,
    /// Components, made unsigned by adding [`MAX_COMPONENT`].
    slabs: Vec<Slab>,
    /// `−⌊|a|²/2⌋` of each lane; the least value where a lane is padding.
    biases: Vec<[i16; 32]>,
}

impl Panel {
    pub fn new(cpu: Cpu, codes: CodesView) -> Self {
        let (group, flip) = dispatch!(cpu, isa => layout(isa, cpu));
        let blocks = codes.len().div_ceil(32);
        let mut slabs = vec![Slab([MAX_COMPONENT as u8 ^ flip; 128]); blocks * codes.steps];
        let mut biases = vec![[i16::MIN; 32]; blocks];
        let places = [0, 1, 2, 3].map(|dimension| dimension / group * 32 * group + dimension % group);
        for (index, row) in codes.groups.chunks_exact(codes.steps).enumerate() {
            let (block, lane) = (index / 32, index % 32);
            biases[block][lane] = (-squared_length(row.as_flattened()) / 2) as i16;
            for (slab, values) in slabs[block * codes.steps..].iter_mut().zip(row) {
                for (place, value) in places.into_iter().zip(values) {
                    slab.0[place + lane * group] = value.wrapping_add(MAX_COMPONENT) as u8 ^ flip;
                }
            }
        }
        Self { cpu, len: codes.len(), slabs, biases }
    }

    pub(super) fn blocks(&self) -> usize {
        self.biases.len()
    }

    /// One block, of codes that have so many groups of four dimensions.
    #[inline(always)]
    pub(super) fn block(&self, block: usize, steps: usize) -> Block<'_> {
        Block { cpu: self.cpu, slabs: &self.slabs[block * steps..][..steps], biases: &self.biases[block] }
    }
}

/// 32 transposed codes, one in each lane.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    #[cfg_attr(not(target_arch = "aarch64"), expect(dead_code))]
    pub cpu: Cpu,
    pub slabs: &'a [Slab],
    pub biases: &'a [i16; 32],
}

impl Block<'_> {
    /// The closeness of the lanes to the rows with these indices.
    #[inline(always)]
    pub fn closeness<I: Isa, const ROWS: usize>(
        self,
        isa: I,
        rows: CodesView,
        indices: [usize; ROWS],
    ) -> [i16x32<I>; ROWS] {
        let steps = self.slabs.len();
        let mut groups = [&rows.groups[..steps]; ROWS];
        let mut biases = [0; ROWS];
        for ((groups, bias), index) in groups.iter_mut().zip(&mut biases).zip(indices) {
            (*groups, *bias) = (&rows.groups[index * steps..][..steps], rows.biases[index]);
        }
        let mut closeness = [i16x32::load_array_ref(isa, self.biases); ROWS];
        #[cfg(target_arch = "aarch64")]
        if let Cpu::NeonDot(_, dot) = self.cpu {
            for ((closeness, row), &bias) in closeness.iter_mut().zip(&groups).zip(&biases) {
                *closeness = closeness.saturating_add(dot.products(isa, self.slabs, row) + bias);
            }
            return closeness;
        }
        for first in (0..ROWS).step_by(I::ROWS) {
            let (mut sums, part) = ([isa.no_sums(); ROWS], first..ROWS.min(first + I::ROWS));
            for (step, slab) in self.slabs.iter().enumerate() {
                for row in part.clone() {
                    sums[row] = isa.add_products(sums[row], slab, &groups[row][step]);
                }
            }
            for row in part {
                closeness[row] = closeness[row].saturating_add(isa.wrap_sums(sums[row]) + biases[row]);
            }
        }
        closeness
    }
}

/// So many consecutive indices.
#[inline(always)]
pub(super) fn consecutive<const COUNT: usize>(first: usize) -> [usize; COUNT] {
    std::array::from_fn(|offset| first + offset)
}
