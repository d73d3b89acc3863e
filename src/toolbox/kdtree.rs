//! Nearest neighbours by kiddo's kd-tree, whose dimension is fixed at compile time.

use std::num::NonZero;

use kiddo::{ImmutableKdTree, SquaredEuclidean};

use crate::error::{Result, error};

/// The tree sums in another order than the caller, so rows this near to a tie are the caller's to decide.
const TIE: f32 = 1.0 + 1e-4;

/// Pairs of a query row and a gallery row, among which are each query's two nearest and all that tie with them.
pub(crate) fn two_nearest(queries: &[f32], gallery: &[f32], length: usize) -> Result<Vec<(usize, usize)>> {
    match length {
        ..=40 => search::<40>(queries, gallery, length),
        41..=128 => search::<128>(queries, gallery, length),
        129..=512 => search::<512>(queries, gallery, length),
        _ => Err(error!(
            Limit,
            "descriptors of {length} dimensions are past the kd-tree's limit of 512; set delf.search = \"exhaustive\""
        )),
    }
}

fn search<const K: usize>(queries: &[f32], gallery: &[f32], length: usize) -> Result<Vec<(usize, usize)>> {
    let padded =
        |row: &[f32]| -> [f32; K] { std::array::from_fn(|axis| row.get(axis).copied().unwrap_or_default()) };
    let points: Vec<_> = gallery.chunks_exact(length).map(padded).collect();
    let tree = ImmutableKdTree::<f32, K>::new_from_slice(&points)
        .map_err(|cause| error!(Internal, "cannot build a kd-tree: {cause}"))?;
    let mut pairs = Vec::new();
    for (index, query) in queries.chunks_exact(length).map(padded).enumerate() {
        let mut count = NonZero::new(3).expect("3 is not 0");
        let nearest = loop {
            let nearest = tree.query(&query).nearest_n::<SquaredEuclidean<f32>>(count).execute();
            if nearest.len() < count.get() || nearest[count.get() - 1].distance > TIE * nearest[1].distance {
                break nearest;
            }
            count = count.saturating_add(3 * count.get());
        };
        pairs.extend(nearest.iter().map(|found| (index, found.item as usize)));
    }
    Ok(pairs)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use crate::features::Floats;
    use crate::matching::{Euclidean, Filter};
    use crate::simd::Cpu;

    /// Coordinates of a few values give duplicates, ties and points along the axes.
    #[test]
    fn the_tree_finds_the_matches_of_the_exhaustive_search() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for length in [2, 7, 41, 130] {
            let [query, gallery] = [90, 300].map(|count| {
                let values: Vec<_> =
                    (0..count * length).map(|_| rng.random_range(0..3) as f32 / length as f32).collect();
                Floats::coded(&values, length).unwrap()
            });
            for filter in [Filter::Distance(0.4), Filter::Ratio(0.99)] {
                let matches = |tree| {
                    Euclidean::new(Cpu::available()[0], &query.0, &query.1, tree)
                        .matches(&gallery.0, &gallery.1, filter)
                        .unwrap()
                };
                assert_eq!(matches(Some(super::two_nearest)), matches(None), "{length} {filter:?}");
                assert!(length == 2 || !matches(None).is_empty());
            }
        }
    }
}
