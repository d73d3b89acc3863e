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

fn packed(key: u32, index: usize) -> u64 {
    u64::from(key) << 32 | index as u64
}

fn index_of(packed: u64) -> usize {
    packed as u32 as usize
}

/// The indices of the `count` highest scores among those whose index is `eligible`, highest first.
pub(crate) fn highest(scores: &[f32], count: usize, eligible: impl Fn(usize) -> bool) -> Vec<usize> {
    let (mut best, mut bound) = (Vec::new(), u64::MAX);
    for (index, &score) in scores.iter().enumerate() {
        let key = packed(falling(score), index);
        if key < bound && eligible(index) {
            best.push(key);
            // Whatever is no better than the first that is dropped can be passed over from here on.
            if best.len() > count.saturating_mul(2) {
                bound = *best.select_nth_unstable(count).1;
                best.truncate(count);
            }
        }
    }
    least(best, count).into_iter().map(index_of).collect()
}

/// The items by rising key; equals keep their order.
pub(crate) fn sorted_by<T: Copy>(items: &[T], key: impl Fn(&T) -> u32) -> Vec<T> {
    let keys = items.iter().enumerate().map(|(index, item)| packed(key(item), index)).collect();
    least(keys, usize::MAX).into_iter().map(|key| items[index_of(key)]).collect()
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
