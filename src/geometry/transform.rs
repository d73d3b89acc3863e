//! A projective map of the plane.

use nalgebra::{Matrix2, Matrix3, Vector2};

/// What a surface seen 70° off its axis shows.
const MAX_STRETCH: f64 = 3.0;

/// A homography between two images, which may also be affine or a similarity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transform(pub(super) Matrix3<f64>);

impl Transform {
    pub(crate) fn affine(linear: Matrix2<f64>, shift: Vector2<f64>) -> Self {
        Self(linear.to_homogeneous().append_translation(&shift))
    }

    /// The map p ↦ scale · (p − origin).
    pub(crate) fn normalising(origin: Vector2<f64>, scale: f64) -> Self {
        Self::affine(Matrix2::identity() * scale, -scale * origin)
    }

    /// This map, seen from outside the coordinates that `from` and `to` lead into.
    pub(crate) fn between(self, from: Self, to: Self) -> Option<Self> {
        Some(Self(to.0.try_inverse()? * self.0 * from.0))
    }

    pub(crate) fn inverse(self) -> Option<Self> {
        self.0.try_inverse().map(Self)
    }

    /// The matrix by rows, scaled so that its last element is 1.
    pub fn rows(&self) -> [f64; 9] {
        let last = if self.0[(2, 2)].abs() > f64::EPSILON { self.0[(2, 2)] } else { 1.0 };
        std::array::from_fn(|index| self.0[(index / 3, index % 3)] / last)
    }

    /// Where a point is mapped to.
    pub fn apply(&self, point: [f32; 2]) -> [f64; 2] {
        let mapped = self.0 * vector(point).push(1.0);
        [mapped.x / mapped.z, mapped.y / mapped.z]
    }

    /// Its sign tells on which side of the horizon a point lies.
    #[cfg(feature = "codecs")]
    pub(crate) fn depth(&self, point: [f32; 2]) -> f64 {
        (self.0 * vector(point).push(1.0)).z
    }

    /// Whether a view of a surface could do this around `point`: no mirroring, no strong stretch.
    pub(crate) fn is_plausible_at(&self, point: [f32; 2]) -> bool {
        let mapped = self.0 * vector(point).push(1.0);
        let tilt = mapped.xy() / mapped.z * self.0.fixed_view::<1, 2>(2, 0);
        let local = self.0.fixed_view::<2, 2>(0, 0) - tilt;
        // The squared norm over the determinant is s + 1/s, for a ratio s of the singular values.
        mapped.z > 0.0 && local.norm_squared() < (MAX_STRETCH + 1.0 / MAX_STRETCH) * local.determinant()
    }
}

pub(super) fn vector([x, y]: [f32; 2]) -> Vector2<f64> {
    Vector2::new(x.into(), y.into())
}
