//! Seeded k-means and Gaussian mixtures of float vectors.

use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate, s};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::Rows;
use crate::error::{Result, ensure};
use crate::index::kmeans::lloyd;
use crate::runtime::memory;
use crate::runtime::workers::Workers;
use crate::simd::products::{Block, Sink, WIDTH, Wide};
use crate::simd::{Cpu, Isa, dispatch, f32x16, prelude::*};

pub(crate) const MAX_CLUSTERS: usize = 1 << 16;
/// Of more points than this for each cluster, a sample is taken.
pub(super) const POINTS_PER_CLUSTER: usize = 256;
const ROUNDS: usize = 25;
/// No variance of a mixture falls below this share of the data's mean one.
const VARIANCE_FLOOR: f32 = 1e-3;

/// Transposed points, to be compared with any number of centres.
pub(super) struct Points {
    cpu: Cpu,
    count: usize,
    blocks: Vec<Block>,
}

/// Each lane's nearest centre so far, by x·c − |c|²/2.
struct Nearest<'a, I: Isa> {
    halves: &'a [f32],
    best: Wide<I>,
    centre: Wide<I>,
}

impl<I: Isa> Sink<I> for Nearest<'_, I> {
    #[inline(always)]
    fn take(&mut self, isa: I, centre: usize, products: Wide<I>) {
        for ((&product, best), index) in products.iter().zip(&mut self.best).zip(&mut self.centre) {
            let closeness = product - self.halves[centre];
            *index = closeness.simd_gt(*best).select(f32x16::splat(isa, centre as u32 as f32), *index);
            *best = best.max(closeness);
        }
    }
}

impl Points {
    pub fn new(cpu: Cpu, rows: Rows) -> Self {
        Self {
            cpu,
            count: rows.len(),
            blocks: rows.chunks(WIDTH).map(|part| Block::new(part.values, part.dimensions)).collect(),
        }
    }

    /// The index of each point's nearest centre.
    pub fn assign(&self, workers: Workers, centres: &Array2<f32>) -> Vec<usize> {
        let halves: Vec<_> = centres.outer_iter().map(|centre| centre.dot(&centre) / 2.0).collect();
        let parts = workers.map(self.blocks.chunks(workers.share(self.blocks.len(), 8)), |blocks| {
            let mut nearest = Vec::with_capacity(blocks.len() * WIDTH);
            dispatch!(self.cpu, isa => for block in blocks {
                let [best, centre] = [[f32x16::splat(isa, f32::NEG_INFINITY); 2], [f32x16::splat(isa, 0.0); 2]];
                let mut sink = Nearest { halves: &halves, best, centre };
                block.scan(isa, Rows::of(centres).values, &mut sink);
                nearest.extend([*sink.centre[0], *sink.centre[1]].as_flattened().iter().map(|&centre| centre as usize));
            });
            nearest
        });
        parts.into_iter().flatten().take(self.count).collect()
    }
}

/// At most `count` of the rows, in a seeded order.
fn sample(rows: Rows, count: usize, seed: u64) -> Array2<f32> {
    let chosen =
        rand::seq::index::sample(&mut ChaCha8Rng::seed_from_u64(seed), rows.len(), count.min(rows.len()));
    let values = chosen.iter().map(|index| rows.row(index)).collect::<Vec<_>>().concat();
    Array2::from_shape_vec((chosen.len(), rows.dimensions), values).expect("the length is the product")
}

/// The centres of k-means. A centre that loses its points moves to one of the largest cluster.
pub(crate) fn kmeans(cpu: Cpu, workers: Workers, rows: Rows, k: usize, seed: u64) -> Result<Array2<f32>> {
    ensure!(
        (1..=MAX_CLUSTERS).contains(&k),
        Argument,
        "{k} clusters are wanted; there must be 1 to {MAX_CLUSTERS}"
    );
    ensure!(rows.len() >= k, Argument, "{} vectors are too few for {k} clusters", rows.len());
    let _claim =
        memory::claim((rows.len().min(POINTS_PER_CLUSTER * k) + k) * (8 * rows.dimensions + 64), "k-means")?;
    let mut sampled = sample(rows, POINTS_PER_CLUSTER * k, seed);
    // Distances are found from products, which lose their digits far from the origin.
    let mean = sampled.mean_axis(Axis(0)).unwrap_or_default();
    sampled -= &mean;
    let rows = Rows::of(&sampled);
    let points = Points::new(cpu, rows);
    let assign = |centres: &Array2<f32>| points.assign(workers, centres);
    let centres =
        lloyd(workers, ROUNDS, sampled.slice(s![..k, ..]).to_owned(), assign, |centres, nearest, round| {
            let mut sums = vec![0.0; centres.len()];
            let mut counts = vec![0usize; k];
            dispatch!(cpu, _ => for (row, &centre) in rows.iter().zip(nearest) {
                counts[centre] += 1;
                sums[centre * rows.dimensions..].iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
            });
            let largest = (0..k).max_by_key(|&centre| counts[centre]);
            let mut spare =
                rows.iter().zip(nearest).filter(|&(_, &centre)| Some(centre) == largest).cycle().skip(round);
            for ((mut centre, sum), &count) in
                centres.outer_iter_mut().zip(sums.chunks(rows.dimensions)).zip(&counts)
            {
                let source = if count > 0 { sum } else { spare.next().map_or(sum, |(row, _)| row) };
                centre.zip_mut_with(&ndarray::aview1(source), |centre, value| {
                    *centre = value / count.max(1) as f32
                });
            }
        })?;
    ensure!(centres.iter().all(|value| value.is_finite()), Argument, "the vectors are too large to cluster");
    Ok(centres + mean)
}

/// Gaussians with diagonal covariance.
#[derive(Clone, Debug)]
pub struct Mixture {
    /// Each Gaussian's prior probability.
    pub weights: Array1<f32>,
    /// A row for each Gaussian.
    pub means: Array2<f32>,
    /// A row for each Gaussian.
    pub variances: Array2<f32>,
}

impl Mixture {
    /// Expectation-maximisation, from the centres of k-means.
    pub(crate) fn fit(cpu: Cpu, workers: Workers, rows: Rows, k: usize, seed: u64) -> Result<Self> {
        let count = rows.len().min(8 * POINTS_PER_CLUSTER * k.min(MAX_CLUSTERS));
        let _claim = memory::claim(8 * count * rows.dimensions + 16 * 4096 * k.min(count), "the mixture")?;
        let mut points = sample(rows, count, seed);
        let mut means = kmeans(cpu, workers, rows, k, seed)?;
        let mean = points.mean_axis(Axis(0)).unwrap_or_default();
        (points, means) = (points - &mean, means - &mean);
        let spread = points.pow2().mean().unwrap_or_default().max(1e-12);
        let mut mixture =
            Self { weights: Array1::ones(k), variances: Array2::from_elem(means.dim(), 0.1 * spread), means };
        for _ in 0..ROUNDS {
            let parts =
                workers.try_map(points.axis_chunks_iter(Axis(0), 4096), |part| Ok(mixture.moments(part)))?;
            let (mass, first, second) =
                parts.into_iter().reduce(|a, b| (a.0 + b.0, a.1 + b.1, a.2 + b.2)).unwrap_or_default();
            let mass = mass.mapv(|mass| mass.max(1e-10));
            let means = first / &mass;
            let variances =
                (second / &mass - means.pow2()).mapv(|variance| variance.max(VARIANCE_FLOOR * spread));
            mixture = Self { weights: mass.remove_axis(Axis(1)) / points.nrows() as f32, means, variances };
        }
        ensure!(
            spread.is_finite() && mixture.variances.sum().is_finite(),
            Argument,
            "the vectors are too large to cluster"
        );
        Ok(Self { means: mixture.means + mean, ..mixture })
    }

    /// For each Gaussian, the sums over the points of its posterior γ, of γx and of γx².
    pub(super) fn moments(&self, points: ArrayView2<f32>) -> (Array2<f32>, Array2<f32>, Array2<f32>) {
        let precisions = self.variances.recip();
        let squares = points.pow2();
        let constants = self.weights.ln()
            - 0.5 * (self.variances.ln() + self.means.pow2() * &precisions).sum_axis(Axis(1));
        let logits =
            points.dot(&(&self.means * &precisions).t()) - 0.5 * squares.dot(&precisions.t()) + constants;
        let posteriors = softmax(logits);
        (
            posteriors.sum_axis(Axis(0)).insert_axis(Axis(1)),
            posteriors.t().dot(&points),
            posteriors.t().dot(&squares),
        )
    }

    /// A row for each Gaussian: its means, its variances and its weight.
    pub fn to_matrix(&self) -> Array2<f32> {
        concatenate![Axis(1), self.means, self.variances, self.weights.view().insert_axis(Axis(1))]
            .as_standard_layout()
            .into_owned()
    }

    pub(super) fn from_matrix(matrix: &Array2<f32>) -> Self {
        let length = matrix.ncols() / 2;
        let part = |first: usize| matrix.slice(s![.., first..first + length]).to_owned();
        Self { means: part(0), variances: part(length), weights: matrix.column(2 * length).to_owned() }
    }
}

/// Of each row.
pub(crate) fn softmax(mut logits: Array2<f32>) -> Array2<f32> {
    for mut row in logits.outer_iter_mut() {
        let top = row.fold(f32::MIN, |top, &logit| top.max(logit));
        // Shares so small count for nothing, and their products would be slow subnormal numbers.
        row.mapv_inplace(|logit| if logit - top < -30.0 { 0.0 } else { (logit - top).exp() });
        row /= row.sum().max(1.0);
    }
    logits
}
