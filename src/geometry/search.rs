//! The verifier's search for a transform. With frames, one pair's position, scale and angle propose a whole
//! transform, which its inliers then refine. Distances are pixels of images whose longer side is 640.

use nalgebra::Matrix2;

use super::ransac::ransac;
use super::transform::vector;
use super::{Model, Pair, Pairs, RansacOptions, Tolerance, Transform};

/// How many of the best pairs propose a transform, and how many of those transforms are refined.
const PROPOSALS: usize = 64;
const REFINED: usize = 3;
/// Fewer propose once so many of them would, on average, have been inliers of any transform that is better than the best so far.
const EXPECTED_PROPOSALS: usize = 4;
/// One keypoint's scale and angle are rough, so its transform is right only to within this.
const PROPOSAL_PX: f32 = 40.0;
/// The inlier threshold after each affine refit.
const REFIT_PX: [f32; 3] = [25.0, 18.0, 12.0];
/// The final threshold leaves room for surfaces that are not quite flat.
const FRAMED_PX: f32 = 15.0;
/// Without frames, only the threshold keeps chance out.
const POINTS_PX: f32 = 8.0;
/// Pairs on one flat surface agree to within this.
const SURFACE_PX: f32 = 2.0;
/// With fewer pairs, a homography bends to their errors.
const HOMOGRAPHY_PAIRS: usize = 12;

/// Transforms proposed by the first pairs, which are the best matches, each refined to its inliers.
pub(crate) fn search_frames(pairs: &Pairs) -> Vec<(Transform, Vec<usize>)> {
    let loose = Tolerance::Framed(PROPOSAL_PX);
    let (mut seeds, mut greatest) = (Vec::with_capacity(PROPOSALS), 0);
    for (index, pair) in pairs.all().iter().take(PROPOSALS).enumerate() {
        let support = pairs.count_inliers(&proposal(pair), loose);
        seeds.extend((support >= 3).then_some((support, index)));
        greatest = greatest.max(support);
        if index * greatest >= EXPECTED_PROPOSALS * pairs.all().len() {
            break;
        }
    }

    let mut found: Vec<(Transform, Vec<usize>)> = Vec::new();
    let mut most = 0;
    for (support, seed) in crate::runtime::order::sorted_by(&seeds, |&(support, _)| !(support as u32)) {
        if found.len() == REFINED || 2 * support <= most {
            break;
        }
        if found.iter().any(|(_, inliers)| inliers.binary_search(&seed).is_ok()) {
            continue;
        }
        let mut transform = proposal(&pairs.all()[seed]);
        let mut inliers = pairs.inliers(&transform, loose);
        for threshold_px in REFIT_PX {
            transform = plausible_fit(&pairs.select(&inliers), Model::Affine).unwrap_or(transform);
            inliers = pairs.inliers(&transform, Tolerance::Framed(threshold_px));
        }
        if inliers.len() >= HOMOGRAPHY_PAIRS - 2 {
            (transform, inliers) = settle(pairs, transform, Tolerance::Framed(FRAMED_PX));
        }
        most = most.max(inliers.len());
        found.push((transform, inliers));
    }
    found
}

/// The search for pairs without frames: affine RANSAC, refined in the same way.
pub(crate) fn search_points(pairs: &Pairs, seed: u64) -> Option<(Transform, Vec<usize>)> {
    let threshold_px = POINTS_PX;
    let options = RansacOptions {
        model: Model::Affine,
        threshold_px,
        max_trials: 2000,
        seed,
        ..RansacOptions::default()
    };
    let fit = ransac(pairs, &options, Tolerance::Symmetric, is_plausible);
    Some(settle(pairs, fit.transform?, Tolerance::Symmetric(threshold_px)))
}

/// The search for the cells of two maps, which match far more often than keypoints but only to within `threshold_px`.
pub(crate) fn search_cells(pairs: &Pairs, threshold_px: f32, seed: u64) -> Option<Transform> {
    let options =
        RansacOptions { model: Model::Affine, threshold_px, max_trials: 64, confidence: 0.99, seed };
    ransac(pairs, &options, Tolerance::Symmetric, is_plausible).transform
}

fn is_plausible(transform: &Transform, sample: &[Pair]) -> bool {
    transform.is_plausible_at(sample[0].from)
}

fn proposal(pair: &Pair) -> Transform {
    let [cos, sin] = pair.rotation.map(f64::from);
    let linear = Matrix2::new(cos, -sin, sin, cos);
    Transform::affine(linear, vector(pair.to) - linear * vector(pair.from))
}

/// The richest model up to `richest` that the pairs are enough for and that a real view could give.
pub(crate) fn plausible_fit(pairs: &[Pair], richest: Model) -> Option<Transform> {
    let ladder = [(Model::Homography, HOMOGRAPHY_PAIRS), (Model::Affine, 4), (Model::Similarity, 2)];
    let allowed = ladder.into_iter().skip_while(|&(model, _)| model != richest);
    allowed.filter(|&(_, needed)| pairs.len() >= needed).find_map(|(model, _)| {
        let checked = if model == Model::Homography { pairs } else { &pairs[..1] };
        let step = checked.len().div_ceil(16);
        model
            .fit(pairs)
            .filter(|fitted| checked.iter().step_by(step).all(|pair| fitted.is_plausible_at(pair.from)))
    })
}

/// Lets a transform become a homography and reach over the whole surface.
fn settle(pairs: &Pairs, mut transform: Transform, reach: Tolerance) -> (Transform, Vec<usize>) {
    let mut inliers = pairs.inliers(&transform, reach);
    for _ in 0..4 {
        let Some(refitted) = plausible_fit(&pairs.select(&inliers), Model::Homography) else { break };
        let next = pairs.inliers(&refitted, reach);
        let before = inliers.len();
        if next.len() + before / 10 < before {
            break;
        }
        (transform, inliers) = (refitted, next);
        if inliers.len() <= before + before / 20 {
            break;
        }
    }
    (transform, inliers)
}

/// Makes a transform exact for the one surface that most of its inliers lie on: RANSAC at a tight
/// threshold finds that surface among the `trusted` pairs, and reweighted least squares (Geman and McClure)
/// fits it to all.
pub(crate) fn polish(trusted: &Pairs, pairs: &Pairs, transform: Transform, seed: u64) -> Transform {
    let (transform, near) = settle(trusted, transform, Tolerance::Symmetric(FRAMED_PX));
    let near = trusted.subset(&near);
    let options =
        RansacOptions { threshold_px: SURFACE_PX, max_trials: 500, seed, ..RansacOptions::default() };
    let surface = ransac(&near, &options, Tolerance::Forward, is_plausible);
    let mut transform =
        surface.transform.filter(|_| surface.inliers.len() >= HOMOGRAPHY_PAIRS).unwrap_or(transform);
    let inliers = pairs.select(&pairs.inliers(&transform, Tolerance::Symmetric(FRAMED_PX)));
    for width_px in [3.0, 2.5, 2.0, 1.5, 1.5, 1.5] {
        let reweighted = |pair: &Pair| {
            let [x, y] = transform.apply(pair.from);
            let error = (x - f64::from(pair.to[0])).hypot(y - f64::from(pair.to[1])) as f32 / width_px;
            Pair { weight: pair.weight / (1.0 + error * error).powi(2), ..*pair }
        };
        transform = plausible_fit(&inliers.iter().map(reweighted).collect::<Vec<_>>(), Model::Homography)
            .unwrap_or(transform);
    }
    transform
}
