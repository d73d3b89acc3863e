//! The means and spreads of point pairs.

use nalgebra::{Matrix2, Vector2};

use super::Pair;
use super::transform::vector;

/// Weighted means and covariances of both ends of the pairs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moments {
    pub(super) from_mean: Vector2<f64>,
    pub(super) to_mean: Vector2<f64>,
    pub(super) from: Matrix2<f64>,
    pub(super) to: Matrix2<f64>,
    pub(super) cross: Matrix2<f64>,
}

impl Moments {
    /// There is at least one pair.
    pub fn of(pairs: &[Pair]) -> Self {
        // Sums are taken about the first pair, which keeps them exact far from the origin.
        let (from_origin, to_origin) = (vector(pairs[0].from), vector(pairs[0].to));
        let (mut sums, mut total) = (Self::default(), 0.0);
        for pair in pairs {
            let (from, to) = (vector(pair.from) - from_origin, vector(pair.to) - to_origin);
            let weight = f64::from(pair.weight);
            total += weight;
            sums.from_mean += weight * from;
            sums.to_mean += weight * to;
            sums.from += outer(weight * from, from);
            sums.to += outer(weight * to, to);
            sums.cross += outer(weight * to, from);
        }
        let (from, to) = (sums.from_mean / total, sums.to_mean / total);
        Self {
            from_mean: from_origin + from,
            to_mean: to_origin + to,
            from: sums.from / total - outer(from, from),
            to: sums.to / total - outer(to, to),
            cross: sums.cross / total - outer(to, from),
        }
    }

    pub fn ellipses(&self) -> [Ellipse; 2] {
        [(self.from_mean, self.from), (self.to_mean, self.to)].map(|(mean, scatter)| Ellipse {
            centre: [mean.x as f32, mean.y as f32],
            covariance: [scatter[(0, 0)], scatter[(0, 1)], scatter[(1, 1)]].map(|value| value as f32),
        })
    }
}

fn outer(a: Vector2<f64>, b: Vector2<f64>) -> Matrix2<f64> {
    Matrix2::new(a.x * b.x, a.x * b.y, a.y * b.x, a.y * b.y)
}

/// Where points lie, and how they spread.
#[derive(Clone, Copy)]
pub(crate) struct Ellipse {
    pub centre: [f32; 2],
    /// xx, xy and yy.
    covariance: [f32; 3],
}

impl Ellipse {
    /// The standard deviations along the minor and the major axis.
    pub fn deviations(&self) -> [f32; 2] {
        let [xx, xy, yy] = self.covariance;
        let mean = (xx + yy) / 2.0;
        let gap = (((xx - yy) / 2.0).powi(2) + xy * xy).sqrt();
        [mean - gap, mean + gap].map(|variance| variance.max(0.0).sqrt())
    }

    /// Whether a point lies within so many deviations of the centre.
    #[inline(always)]
    pub fn holds(&self, point: [f32; 2], deviations: f32) -> bool {
        let (distance, unit) = self.squared_distance(point);
        distance < deviations * deviations * unit
    }

    /// 1 at the centre, ½ at two deviations from it, and 0 far away.
    #[inline(always)]
    pub fn nearness(&self, point: [f32; 2]) -> f32 {
        let (distance, unit) = self.squared_distance(point);
        // An ellipse without an area gives NaN, which is taken for far away.
        let nearness = 4.0 * unit / (4.0 * unit + distance);
        if nearness > 0.0 { nearness.min(1.0) } else { 0.0 }
    }

    /// The squared Mahalanobis distance, as a numerator and a denominator.
    #[inline(always)]
    fn squared_distance(&self, point: [f32; 2]) -> (f32, f32) {
        let ([xx, xy, yy], x, y) = (self.covariance, point[0] - self.centre[0], point[1] - self.centre[1]);
        (yy * x * x - 2.0 * xy * x * y + xx * y * y, xx * yy - xy * xy)
    }
}
