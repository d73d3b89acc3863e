//! Lloyd's algorithm, and seeded k-means on int8 codes.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::error::Result;
use crate::runtime::workers::Workers;
use crate::simd::{Codes, Cpu, Panel};

const ROUNDS: usize = 20;
/// Points in one panel.
const BATCH: usize = 4096;

/// Takes turns to `assign` the points to the centres and to `update` the centres, until no point moves or for so many
/// rounds. `update` also gets the number of the round.
pub(crate) fn lloyd<C, L: PartialEq>(
    workers: Workers,
    rounds: usize,
    mut centres: C,
    assign: impl Fn(&C) -> Vec<L>,
    mut update: impl FnMut(&mut C, &[L], usize),
) -> Result<C> {
    let mut before = Vec::new();
    for round in 0..rounds {
        workers.check()?;
        let nearest = assign(&centres);
        if nearest == before {
            break;
        }
        update(&mut centres, &nearest, round);
        before = nearest;
    }
    Ok(centres)
}

/// At most `k` centres, none without points, and the index of each point's nearest. There is a point.
pub(super) fn kmeans(cpu: Cpu, workers: Workers, points: &Codes, k: usize) -> Result<(Codes, Vec<u16>)> {
    let dimensions = points.dimensions();
    let batches = (0..points.len()).step_by(BATCH).map(|first| first..(first + BATCH).min(points.len()));
    let panels = workers.map(batches, |batch| Panel::new(cpu, points.view(batch)));
    let assign = |centres: &Codes| -> Vec<u16> {
        let centres = centres.view(0..centres.len());
        workers.map(&panels, |panel| panel.neighbours(centres).nearest().collect::<Vec<_>>()).concat()
    };

    let mut centres = Codes::with_capacity(dimensions, k);
    for index in
        rand::seq::index::sample(&mut ChaCha8Rng::seed_from_u64(0), points.len(), k.min(points.len()))
    {
        centres.push(points.row(index));
    }
    let mut code = vec![0; dimensions];
    let centres = lloyd(workers, ROUNDS, centres, assign, |centres, nearest, _| {
        let mut sums = vec![(0usize, vec![0i64; dimensions]); centres.len()];
        for (point, &centre) in points.rows().zip(nearest) {
            let (count, sum) = &mut sums[usize::from(centre)];
            *count += 1;
            sum.iter_mut().zip(point).for_each(|(sum, &value)| *sum += i64::from(value));
        }
        *centres = Codes::with_capacity(dimensions, k);
        for (count, sum) in sums.into_iter().filter(|&(count, _)| count > 0) {
            Codes::quantise(
                &sum.iter().map(|&sum| sum as f32).collect::<Vec<_>>(),
                1.0 / count as f32,
                &mut code,
            );
            centres.push(&code);
        }
    })?;
    let nearest = assign(&centres);
    Ok((centres, nearest))
}
