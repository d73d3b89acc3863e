//! Visual words: a tree of two levels, so that finding a word compares a few hundred centres, not all.

use super::kmeans::kmeans;
use crate::error::Result;
use crate::runtime::workers::Workers;
use crate::simd::{Codes, Cpu, Isa, Panel};

/// The most leaves. Bright and dark blobs share them, so there are twice as many words.
pub(super) const MAX_LEAVES: usize = 1 << 15;
const BRANCHES: usize = 128;
const BRANCHES_SEARCHED: usize = 3;
/// With fewer, a leaf sits on its training descriptors and leaves them no residual to compare.
const MIN_DESCRIPTORS_PER_LEAF: usize = 48;

pub(crate) struct Vocabulary {
    pub(super) branches: Codes,
    pub(super) leaves: Codes,
    /// How many leaves each branch has; they are consecutive.
    pub(super) sizes: Vec<u16>,
    branch_panel: Panel,
    /// For each branch, the index of its first leaf and its leaves.
    leaf_panels: Vec<(u16, Panel)>,
}

impl Vocabulary {
    /// `None` if the sizes do not describe a tree.
    pub(super) fn new(cpu: Cpu, branches: Codes, leaves: Codes, sizes: Vec<u16>) -> Option<Self> {
        let searchable = |size: usize| (1..=Panel::MAX_SEARCHED).contains(&size);
        let total: usize = sizes.iter().map(|&size| usize::from(size)).sum();
        let valid = searchable(branches.len()) && sizes.iter().all(|&size| searchable(size.into()));
        (valid && total == leaves.len() && total <= MAX_LEAVES).then_some(())?;
        let mut end = 0;
        let leaf_panels = sizes.iter().map(|&size| {
            end += size;
            (end - size, Panel::new(cpu, leaves.view(usize::from(end - size)..end.into())))
        });
        let leaf_panels = leaf_panels.collect();
        let branch_panel = Panel::new(cpu, branches.view(0..branches.len()));
        Some(Self { branches, leaves, sizes, branch_panel, leaf_panels })
    }

    /// Learns about `leaves` leaves, or as many as the descriptors can support.
    pub fn learn(cpu: Cpu, workers: Workers, descriptors: &Codes, leaves: usize) -> Result<Self> {
        let dimensions = descriptors.dimensions();
        let per_leaf =
            descriptors.len().div_ceil(leaves.min(MAX_LEAVES - BRANCHES)).max(MIN_DESCRIPTORS_PER_LEAF);
        let branch_count = (descriptors.len() / per_leaf / 32).clamp(1, BRANCHES);
        let (centres, nearest) = kmeans(cpu, workers, descriptors, branch_count)?;
        let mut members = vec![Codes::with_capacity(dimensions, 0); centres.len()];
        descriptors.rows().zip(nearest).for_each(|(row, branch)| members[usize::from(branch)].push(row));
        let filled = centres.rows().zip(members).filter(|(_, members)| members.len() > 0);
        let grown = workers.try_map(filled, |(centre, members)| {
            let count = (members.len() / per_leaf).clamp(1, Panel::MAX_SEARCHED);
            Ok((centre, kmeans(cpu, Workers::INLINE, &members, count)?.0))
        })?;
        let mut branches = Codes::with_capacity(dimensions, 0);
        let mut leaves = Codes::with_capacity(dimensions, 0);
        for (centre, own) in &grown {
            branches.push(centre);
            own.rows().for_each(|leaf| leaves.push(leaf));
        }
        let sizes = grown.iter().map(|(_, own)| own.len() as u16).collect();
        Ok(Self::new(cpu, branches, leaves, sizes).expect("the sizes are clamped to those of a valid tree"))
    }

    pub fn words(&self) -> usize {
        2 * self.leaves.len()
    }

    /// Puts the `count` nearest leaves to a row of `codes` in `found`, nearest first, each in the low 16 bits.
    #[inline(always)]
    pub(super) fn nearest<I: Isa>(
        &self,
        isa: I,
        codes: &Codes,
        row: usize,
        count: usize,
        found: &mut Vec<u32>,
    ) {
        let code = codes.view(row..row + 1);
        found.clear();
        self.branch_panel.nearest_to(isa, code, BRANCHES_SEARCHED, 0, found);
        let probed = found.len();
        for probe in 0..probed {
            let (first, leaves) = &self.leaf_panels[usize::from(found[probe] as u16)];
            leaves.nearest_to(isa, code, count, *first, found);
        }
        found.drain(..probed);
        found.sort_unstable();
        found.truncate(count);
    }
}
