//! Labels as numbered classes.

use std::collections::HashMap;

/// Each image is paired with at most so many others.
const PARTNERS: usize = 5;

/// A number for each label, counted from 0 in the order in which they come.
pub fn number_labels<T: std::hash::Hash + Eq>(
    labels: impl IntoIterator<Item = Option<T>>,
) -> Vec<Option<usize>> {
    let mut numbers = HashMap::new();
    let number = |label: Option<T>| {
        let next = numbers.len();
        label.map(|label| *numbers.entry(label).or_insert(next))
    };
    labels.into_iter().map(number).collect()
}

/// The entries of each class, rising, where `classes` has each entry's, counted from 0.
pub(crate) fn members(classes: &[Option<usize>]) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); classes.iter().flatten().max().map_or(0, |last| last + 1)];
    for (entry, class) in classes.iter().enumerate() {
        class.iter().for_each(|&class| members[class].push(entry));
    }
    members
}

/// Each image with a few others of its class, spread over the class.
pub(crate) fn pairs_within(classes: &[Option<usize>]) -> Vec<[usize; 2]> {
    let mut pairs = Vec::new();
    for members in members(classes) {
        for offset in (1..members.len()).step_by(members.len().saturating_sub(1).div_ceil(PARTNERS).max(1)) {
            pairs.extend(members.iter().zip(members.iter().cycle().skip(offset)).map(|(&a, &b)| [a, b]));
        }
    }
    pairs
}
