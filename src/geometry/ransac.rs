//! The one RANSAC loop (Fischler and Bolles, 1981), plain or with local refits of each new best model.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::models::affine_through;
use super::{Model, Pair, Pairs, Tolerance, Transform};
use crate::error::{Result, ensure};
use crate::simd::Cpu;

/// The most point pairs in one fit.
pub const MAX_PAIRS: usize = 1 << 24;
const MAX_REFITS: usize = 8;

/// How [`fit`] searches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RansacOptions {
    /// What is fitted.
    pub model: Model,
    /// An inlier's reprojection error is below this.
    pub threshold_px: f32,
    /// The loop stops when a better model is at most 1 − `confidence` likely; 1 runs every trial.
    pub confidence: f64,
    /// The most samples that are tried.
    pub max_trials: u32,
    /// The same seed gives the same fit.
    pub seed: u64,
}

impl Default for RansacOptions {
    fn default() -> Self {
        Self { model: Model::Homography, threshold_px: 3.0, confidence: 0.995, max_trials: 10_000, seed: 0 }
    }
}

/// What RANSAC found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fit {
    /// `None` if no model has more support than the sample that defines it.
    pub transform: Option<Transform>,
    /// Indices of pairs, in rising order.
    pub inliers: Vec<usize>,
    /// How many samples were tried.
    pub trials: u32,
}

/// Fits a transform that takes each of `from` to its partner in `to`, outliers aside.
pub fn fit(from: &[[f32; 2]], to: &[[f32; 2]], options: &RansacOptions) -> Result<Fit> {
    let RansacOptions { threshold_px, confidence, max_trials, .. } = *options;
    ensure!(from.len() == to.len(), Argument, "{} points cannot pair with {}", from.len(), to.len());
    ensure!(from.len() <= MAX_PAIRS, Limit, "{} point pairs is past the limit of {MAX_PAIRS}", from.len());
    ensure!(
        threshold_px > 0.0 && threshold_px.is_finite(),
        Argument,
        "threshold_px is {threshold_px}; it must be above 0"
    );
    ensure!(
        confidence > 0.0 && confidence <= 1.0,
        Argument,
        "confidence is {confidence}; it must be in (0, 1]"
    );
    ensure!(max_trials > 0, Argument, "max_trials is 0; it must be at least 1");
    for (name, points) in [("source", from), ("target", to)] {
        let fault = points.iter().position(|point| !point.iter().all(|value| value.is_finite()));
        ensure!(fault.is_none(), Argument, "{name}[{}] is NaN or infinite", fault.unwrap_or_default());
    }
    let pairs = from.iter().zip(to).map(|(&from, &to)| Pair::of(from, to));
    Ok(ransac(&Pairs::new(Cpu::choose()?, pairs.collect()), options, Tolerance::Forward, |_, _| true))
}

/// `admits` sees each sample with its model, before the model is scored.
pub(crate) fn ransac(
    pairs: &Pairs,
    options: &RansacOptions,
    tolerance: fn(f32) -> Tolerance,
    admits: impl Fn(&Transform, &[Pair]) -> bool,
) -> Fit {
    let (model, tolerance) = (options.model, tolerance(options.threshold_px));
    let solve = |sample: &[Pair]| model.fit_sample(sample).filter(|fitted| admits(fitted, sample));
    let improve = |transform| refit(pairs, model, transform, tolerance);
    trials(pairs, options, tolerance, model.sample_size(), solve, improve)
}

/// The best sample's own model and inliers, however few or implausible, as scikit-image counts them.
pub(crate) fn plain_ransac(pairs: &Pairs, options: &RansacOptions) -> Fit {
    let tolerance = Tolerance::Forward(options.threshold_px);
    let solve = |sample: &[Pair]| match *sample {
        [a, b, c] => affine_through([a, b, c]),
        _ => options.model.fit_sample(sample),
    };
    trials(pairs, options, tolerance, 0, solve, |transform| (transform, pairs.inliers(&transform, tolerance)))
}

/// Each sample's model that has more inliers than `floor` and than the best so far goes through `improve`.
fn trials(
    pairs: &Pairs,
    options: &RansacOptions,
    tolerance: Tolerance,
    floor: usize,
    solve: impl Fn(&[Pair]) -> Option<Transform>,
    improve: impl Fn(Transform) -> (Transform, Vec<usize>),
) -> Fit {
    let size = options.model.sample_size();
    let count = pairs.all().len();
    let mut rng = ChaCha8Rng::seed_from_u64(options.seed);
    let mut best = Fit::default();
    let mut bound = if count >= size && count > floor { options.max_trials } else { 0 };
    let (mut drawn, mut sample) = (Vec::with_capacity(size), Vec::with_capacity(size));
    while best.trials < bound {
        best.trials += 1;
        drawn.clear();
        sample.clear();
        while drawn.len() < size {
            let index = rng.random_range(0..count as u32) as usize;
            if !drawn.contains(&index) {
                drawn.push(index);
                sample.push(pairs.all()[index]);
            }
        }
        let Some(transform) = solve(&sample) else { continue };
        if pairs.count_inliers(&transform, tolerance) > best.inliers.len().max(floor) {
            let (transform, inliers) = improve(transform);
            bound = bound.min(trials_needed(inliers.len() as f64 / count as f64, size, options.confidence));
            best = Fit { transform: Some(transform), inliers, ..best };
        }
    }
    best
}

/// Refits a model to its inliers until they stop changing. A sample's own model is noisy, so the first
/// refit is kept even if it loses a few pairs at the threshold.
fn refit(
    pairs: &Pairs,
    model: Model,
    mut transform: Transform,
    tolerance: Tolerance,
) -> (Transform, Vec<usize>) {
    let mut inliers = pairs.inliers(&transform, tolerance);
    let needed = (inliers.len() - inliers.len() / 20).max(model.sample_size() + 1);
    for _ in 0..MAX_REFITS {
        let Some(refitted) = model.fit(&pairs.select(&inliers)) else { break };
        let next = pairs.inliers(&refitted, tolerance);
        if next.len() < needed {
            break;
        }
        let settled = next == inliers;
        (transform, inliers) = (refitted, next);
        if settled {
            break;
        }
    }
    (transform, inliers)
}

/// log(1 − p) / log(1 − wᵐ), for confidence p, inlier share w and sample size m.
fn trials_needed(inlier_share: f64, sample_size: usize, confidence: f64) -> u32 {
    if confidence >= 1.0 {
        return u32::MAX;
    }
    ((-confidence).ln_1p() / (-inlier_share.powi(sample_size as i32)).ln_1p()).ceil() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_trial_bound_has_its_hand_worked_values() {
        assert_eq!(trials_needed(0.5, 4, 0.995), 83);
        assert_eq!(trials_needed(0.5, 3, 0.99), 35);
        assert_eq!(trials_needed(1.0, 3, 0.99), 0);
        assert_eq!(trials_needed(1.0, 3, 1.0), u32::MAX);
    }
}
