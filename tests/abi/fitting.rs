//! Robust fitting of point pairs.

use std::ffi::c_int;

use hz_rerank::ffi::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::*;

const MODELS: [(c_int, usize, [f64; 9]); 3] = [
    (HZ_MODEL_SIMILARITY, 2, [0.6, -0.8, 50.0, 0.8, 0.6, -20.0, 0.0, 0.0, 1.0]),
    (HZ_MODEL_AFFINE, 3, [-1.1, 0.3, 700.0, 0.1, 0.7, 5.0, 0.0, 0.0, 1.0]),
    (HZ_MODEL_HOMOGRAPHY, 4, [0.9, 0.1, 12.0, -0.2, 1.1, 30.0, 4e-4, -3e-4, 1.0]),
];

fn fit(pairs: &[[[f32; 2]; 2]], options: hz_fit_options) -> Result<(hz_fit, Vec<u8>), Failure> {
    let (source, target): (Vec<_>, Vec<_>) = pairs.iter().map(|&[source, target]| (source, target)).unzip();
    let options = hz_fit_options { struct_size: size_of::<hz_fit_options>() as u32, ..options };
    let (mut fit, mut mask, count) = (hz_fit::default(), vec![7; pairs.len()], pairs.len() as c_int);
    check(unsafe {
        hz_points_fit(
            source.as_ptr().cast(),
            target.as_ptr().cast(),
            count,
            &raw const options,
            &raw mut fit,
            mask.as_mut_ptr(),
        )
    })?;
    Ok((fit, mask))
}

/// Every third pair follows `truth` to within half a pixel on each axis; the rest miss it by far.
fn noisy_pairs(truth: [f64; 9], seed: u64) -> Vec<[[f32; 2]; 2]> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let pair = |index: usize| {
        let source = [rng.random_range(0.0..640.0), rng.random_range(0.0..480.0)];
        let miss = if index.is_multiple_of(3) { 0.0..0.5 } else { 10.0..300.0 };
        let target = project(truth, source)
            .map(|value| value + rng.random_range(miss.clone()) * if rng.random() { 1.0 } else { -1.0 });
        [source, target].map(|point| point.map(|value| value as f32))
    };
    (0..300).map(pair).collect()
}

#[test]
fn each_model_is_recovered_among_outliers() {
    for (seed, (model, _, truth)) in (0..30).zip(MODELS.into_iter().cycle()) {
        let (fit, mask) =
            fit(&noisy_pairs(truth, seed), hz_fit_options { model, seed, ..Default::default() }).unwrap();
        assert!(fit.inliers == 100 && mask == [1, 0, 0].repeat(100), "model {model}, seed {seed}");
        assert!(worst_error(fit.transform, |point| project(truth, point)) < 0.25);
    }
}

#[test]
fn trials_follow_the_adaptive_bound_and_the_seed() {
    let (pairs, options) =
        (noisy_pairs(MODELS[1].2, 1), hz_fit_options { model: HZ_MODEL_AFFINE, ..Default::default() });
    // log(1 − 0.995) / log(1 − (1/3)³) = 140.4
    assert_eq!(fit(&pairs, options).unwrap().0.trials, 141);
    assert_eq!(
        fit(&pairs, hz_fit_options { confidence: 1.0, max_trials: 500, ..options }).unwrap().0.trials,
        500
    );
    let briefly = || {
        (0..20)
            .map(|seed| fit(&pairs, hz_fit_options { seed, max_trials: 15, ..options }).unwrap().0)
            .collect::<Vec<_>>()
    };
    assert_eq!(briefly(), briefly());
    assert!(briefly().iter().any(|fit| fit.inliers == 100) && briefly().iter().any(|fit| fit.inliers < 100));
}

#[test]
fn degenerate_points_give_no_model() {
    for (model, sample_size, truth) in MODELS {
        let mut cases: Vec<Vec<_>> =
            (0..=sample_size).map(|count| noisy_pairs(truth, 2)[..count].to_vec()).collect();
        cases.push(vec![[[5.0, 6.0], [7.0, 8.0]]; 50]);
        cases.push(noisy_pairs(truth, 3).iter().map(|&[source, _]| [source, [7.0, 8.0]]).collect());
        if model != HZ_MODEL_SIMILARITY {
            cases.push((0..50).map(|step| [[step as f32 * 3.1, step as f32 * 1.7]; 2]).collect());
        }
        for pairs in cases {
            let (fit, mask) = fit(&pairs, hz_fit_options { model, ..Default::default() }).unwrap();
            assert!(
                fit.inliers == 0 && fit.transform == [0.0; 9] && !mask.contains(&1),
                "model {model}, {} pairs",
                pairs.len()
            );
        }
    }
}

#[test]
fn bad_options_and_points_are_named() {
    let (mut pairs, default) = (noisy_pairs(MODELS[0].2, 1), hz_fit_options::default());
    assert_fails(fit(&pairs, hz_fit_options { model: 3, ..default }), HZ_ERROR_ARGUMENT, &["model is 3"]);
    assert_fails(
        fit(&pairs, hz_fit_options { threshold_px: -1.0, ..default }),
        HZ_ERROR_ARGUMENT,
        &["threshold_px"],
    );
    assert_fails(
        fit(&pairs, hz_fit_options { confidence: 99.0, ..default }),
        HZ_ERROR_ARGUMENT,
        &["confidence"],
    );
    pairs[8][1][0] = f32::NAN;
    assert_fails(fit(&pairs, default), HZ_ERROR_ARGUMENT, &["target[8]"]);
}
