//! Groups of entries that show one thing. Connected components would not do: a collage, or a photo of two books, joins strangers.

use std::collections::HashMap;

use super::ImagePair;
use crate::runtime::order::{falling, sorted_by};

/// Takes the pairs from the most similar on, and merges their groups if more than half of the pairs between those are verified.
/// Groups have at least two of the `count` entries, and they and their members are in the gallery's order.
pub(crate) fn groups(count: usize, pairs: &[ImagePair]) -> Vec<Vec<usize>> {
    // A group is known by one of its members.
    let mut group_of: Vec<_> = (0..count).collect();
    let mut members: Vec<_> = (0..count).map(|entry| vec![entry]).collect();
    let mut links = vec![HashMap::<usize, usize>::new(); count];
    for &ImagePair { entries: [a, b], .. } in pairs {
        links[a].insert(b, 1);
        links[b].insert(a, 1);
    }
    for pair in sorted_by(pairs, |pair| falling(pair.similarity)) {
        let [a, b] = pair.entries.map(|entry| group_of[entry]);
        if a == b || 2 * links[a][&b] <= members[a].len() * members[b].len() {
            continue;
        }
        let (kept, merged) = if members[a].len() >= members[b].len() { (a, b) } else { (b, a) };
        for (other, count) in std::mem::take(&mut links[merged]) {
            links[other].remove(&merged);
            if other != kept {
                *links[kept].entry(other).or_default() += count;
                *links[other].entry(kept).or_default() += count;
            }
        }
        for entry in std::mem::take(&mut members[merged]) {
            group_of[entry] = kept;
            members[kept].push(entry);
        }
    }
    let mut groups: Vec<_> = (0..count)
        .map(|entry| sorted_by(&std::mem::take(&mut members[group_of[entry]]), |&entry| entry as u32))
        .collect();
    groups.retain(|group| group.len() > 1);
    groups
}

#[cfg(test)]
mod tests {
    use super::super::PairKind;
    use super::*;

    fn groups_of(links: &[[usize; 2]]) -> Vec<Vec<usize>> {
        let pair =
            |&entries| ImagePair { entries, similarity: 0.7, kind: PairKind::View, is_mirrored: false };
        groups(8, &links.iter().map(pair).collect::<Vec<_>>())
    }

    #[test]
    fn a_chain_is_cut_and_one_missing_pair_is_forgiven() {
        assert_eq!(groups_of(&[[0, 1], [1, 2], [2, 3], [3, 4]]), [[0, 1], [2, 3]]);
        assert_eq!(groups_of(&[[5, 6], [1, 5], [1, 6], [5, 7], [6, 7]]), [[1, 5, 6, 7]]);
    }
}
