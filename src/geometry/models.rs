//! The three models, each fitted by weighted least squares to a minimal sample or to more.

use nalgebra::{Matrix2, Matrix3, SMatrix, SVector};
use serde::{Deserialize, Serialize};

use super::transform::vector;
use super::{Moments, Pair, Transform};

/// Points whose spread across their line is below this share of their spread along it are collinear.
const COLLINEAR: f64 = 1e-3;

/// A family of transforms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Model {
    /// Rotation, uniform scale and shift.
    Similarity,
    /// Any linear map, and a shift.
    Affine,
    /// The perspective view of a plane.
    Homography,
}

impl Model {
    pub(super) fn sample_size(self) -> usize {
        match self {
            Self::Similarity => 2,
            Self::Affine => 3,
            Self::Homography => 4,
        }
    }

    /// The model through a minimal sample, unless that is degenerate.
    pub(super) fn fit_sample(self, sample: &[Pair]) -> Option<Transform> {
        if let (Self::Homography, &[a, b, c, d]) = (self, sample) {
            // No three points may be collinear, and a view keeps or reverses the winding of every triangle.
            let mut reversed = 0;
            for triangle in [[a, b, c], [a, b, d], [a, c, d], [b, c, d]] {
                reversed +=
                    usize::from(turns_left(triangle.map(|p| p.from))? != turns_left(triangle.map(|p| p.to))?);
            }
            (reversed % 4 == 0).then_some(())?;
        }
        self.fit(sample)
    }

    /// The model of least squares, unless the points do not determine one.
    pub(crate) fn fit(self, pairs: &[Pair]) -> Option<Transform> {
        let moments = (pairs.len() >= self.sample_size()).then(|| Moments::of(pairs))?;
        let Moments { from_mean, to_mean, from, to, cross } = moments;
        let spread_out =
            |scatter: &Matrix2<f64>| scatter.determinant() > (COLLINEAR * scatter.trace()).powi(2);
        let linear = match self {
            Self::Similarity => {
                let cos = cross.trace();
                let sin = cross[(1, 0)] - cross[(0, 1)];
                (from.trace() > 0.0 && (cos, sin) != (0.0, 0.0))
                    .then(|| Matrix2::new(cos, -sin, sin, cos) / from.trace())?
            }
            _ if !spread_out(&from) || !spread_out(&to) => return None,
            Self::Affine => cross * from.try_inverse()?,
            Self::Homography => return homography(pairs, &moments),
        };
        Some(Transform::affine(linear, to_mean - linear * from_mean))
    }
}

/// The affine map through three pairs, however flat it makes their triangle, unless that starts flat.
pub(super) fn affine_through([a, b, c]: [Pair; 3]) -> Option<Transform> {
    let sides =
        |[a, b, c]: [[f32; 2]; 3]| Matrix2::from_columns(&[vector(b) - vector(a), vector(c) - vector(a)]);
    let from = sides([a.from, b.from, c.from]);
    // Keypoints on a grid's diagonal are collinear only to the precision of their floats.
    (from.determinant().abs() > 1e-5 * from.norm_squared()).then_some(())?;
    let linear = sides([a.to, b.to, c.to]) * from.try_inverse()?;
    Some(Transform::affine(linear, vector(a.to) - linear * vector(a.from)))
}

/// The winding of a triangle; `None` if its corners are collinear.
fn turns_left(corners: [[f32; 2]; 3]) -> Option<bool> {
    let [a, b, c] = corners.map(vector);
    let twice_area = (b - a).perp(&(c - a));
    let sides = (b - a).norm_squared() + (c - a).norm_squared();
    (twice_area.abs() > COLLINEAR * sides).then_some(twice_area > 0.0)
}

/// The direct linear transform on normalised points (Hartley, 1997), with the last element fixed at 1.
fn homography(pairs: &[Pair], moments: &Moments) -> Option<Transform> {
    let (from_scale, to_scale) = (moments.from.trace().sqrt().recip(), moments.to.trace().sqrt().recip());
    // The normal equations are built of the sums of p pᵀ times 1, u, v and u² + v².
    let mut sums = [[0.0; 4]; 6];
    for pair in pairs {
        let p = (vector(pair.from) - moments.from_mean) * from_scale;
        let q = (vector(pair.to) - moments.to_mean) * to_scale;
        let factors = [1.0, q.x, q.y, q.norm_squared()].map(|factor| factor * f64::from(pair.weight));
        for (sums, product) in sums.iter_mut().zip([p.x * p.x, p.x * p.y, p.x, p.y * p.y, p.y, 1.0]) {
            sums.iter_mut().zip(factors).for_each(|(sum, factor)| *sum += product * factor);
        }
    }
    let [plain, by_u, by_v, by_square] = [0, 1, 2, 3].map(|factor| {
        let [xx, xy, x, yy, y, one] = sums.map(|sums| sums[factor]);
        Matrix3::new(xx, xy, x, xy, yy, y, x, y, one)
    });
    let (mut normal, mut right) = (SMatrix::<f64, 8, 8>::zeros(), SVector::<f64, 8>::zeros());
    for (at, by) in [(0, by_u), (3, by_v)] {
        normal.fixed_view_mut::<3, 3>(at, at).copy_from(&plain);
        normal.fixed_view_mut::<2, 3>(6, at).copy_from(&-by.fixed_rows::<2>(0));
        right.fixed_rows_mut::<3>(at).copy_from(&by.column(2));
    }
    normal.fixed_view_mut::<2, 2>(6, 6).copy_from(&by_square.fixed_view::<2, 2>(0, 0));
    right.fixed_rows_mut::<2>(6).copy_from(&-by_square.fixed_view::<2, 1>(0, 2));
    let h = normal.cholesky()?.solve(&right);
    Transform(Matrix3::new(h[0], h[1], h[2], h[3], h[4], h[5], h[6], h[7], 1.0)).between(
        Transform::normalising(moments.from_mean, from_scale),
        Transform::normalising(moments.to_mean, to_scale),
    )
}
