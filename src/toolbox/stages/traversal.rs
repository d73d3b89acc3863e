//! Explore-exploit graph traversal (Chang et al., 2019).

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use super::{Chain, Edge, Link, promoted};
use crate::error::Result;
use crate::runtime::order::falling;
use crate::toolbox::top_k::unfalling;

impl Chain<'_, '_> {
    /// Retrieves the far end of the strongest edge that is known, with all above the threshold, and learns their edges.
    pub(super) fn traverse(&mut self, scores: Vec<f32>, link: Link) -> Result<Vec<f32>> {
        let key = |edge: &Edge| Reverse((falling(edge.strength), edge.to));
        let mut heap: BinaryHeap<_> =
            self.strongest(&scores, link, self.options.neighbours)?.iter().map(key).collect();
        let (mut retrieved, mut seen) = (Vec::new(), HashSet::new());
        let depth = self.options.depth;
        let threshold = self.options.threshold.map_or(f32::INFINITY, |threshold| threshold as f32);
        while retrieved.len() < depth && !heap.is_empty() {
            let explored = retrieved.len();
            while let Some(&Reverse((strength, to))) = heap.peek()
                && retrieved.len() < depth
                && (retrieved.len() == explored || unfalling(strength) > threshold)
            {
                heap.pop();
                retrieved.extend(seen.insert(to).then_some(to));
            }
            for edges in
                self.workers.try_map(&retrieved[explored..], |&entry| self.graph.edges(entry, link))?
            {
                heap.extend(edges.iter().map(key));
            }
        }
        let by_rank: Vec<_> =
            (0..retrieved.len()).map(|rank| 1.0 - 0.5 * rank as f32 / depth as f32).collect();
        Ok(promoted(scores, &retrieved, &by_rank))
    }
}
