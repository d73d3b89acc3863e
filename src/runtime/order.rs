//! Orders by one number. Each key is packed with its index, so that ties go to the lower index and one fast
//! sort of integers serves every caller.

/// A key that rises as the value falls. −0 is 0.
pub(crate) fn falling(value: f32) -> u32 {
    let bits = (value + 0.0).to_bits();
    if bits >> 31 == 0 { bits ^ (u32::MAX >> 1) } else { bits }
}

/// The `count` least keys, rising.
pub(crate) fn least<T: Ord>(mut keys: Vec<T>, count: usize) -> Vec<T> {
    if count < keys.len() {
        keys.select_nth_unstable(count);
        keys.truncate(count);
    }
    keys.sort_unstable();
    keys
}

/// The indices of the `count` least keys, by rising key.
fn first(keyed: impl Iterator<Item = (usize, u32)>, count: usize) -> impl Iterator<Item = usize> {
    let packed = keyed.map(|(index, key)| u64::from(key) << 32 | index as u64).collect();
    least(packed, count).into_iter().map(|packed| packed as u32 as usize)
}

/// The indices of the `count` highest scores among those whose index is `eligible`, highest first.
pub(crate) fn highest(scores: &[f32], count: usize, eligible: impl Fn(usize) -> bool) -> Vec<usize> {
    let keyed = scores.iter().map(|&score| falling(score)).enumerate();
    first(keyed.filter(|&(index, _)| eligible(index)), count).collect()
}

/// The items by rising key; equals keep their order.
pub(crate) fn sorted_by<T: Copy>(items: &[T], key: impl Fn(&T) -> u32) -> Vec<T> {
    first(items.iter().map(key).enumerate(), usize::MAX).map(|index| items[index]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_of_any_sign_fall_and_ties_go_to_the_lower_index() {
        let scores = [-0.0, 2.0, -1.5, 0.0, f32::INFINITY, 2.0, -1e30, 1e-40];
        assert_eq!(highest(&scores, 99, |_| true), [4, 1, 5, 7, 0, 3, 2, 6]);
        assert_eq!(highest(&scores, 3, |index| index != 1), [4, 5, 7]);
    }
}
