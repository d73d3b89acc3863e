//! A projective map of the plane.

use nalgebra::{Matrix2, Matrix3, Vector2};

/// What a surface seen 70° off its axis shows.
const MAX_STRETCH: f64 = 3.0;

/// A homography between two images, which may also be affine or a similarity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transform(pub(super) Matrix3<f64>);

impl Transform {
    pub(crate) fn identity() -> Self {
        Self(Matrix3::identity())
    }

    pub(crate) fn affine(linear: Matrix2<f64>, shift: Vector2<f64>) -> Self {
        Self(linear.to_homogeneous().append_translation(&shift))
    }

    /// The map p ↦ scale · (p − origin).
    pub(crate) fn normalising(origin: Vector2<f64>, scale: f64) -> Self {
        Self::affine(Matrix2::identity() * scale, -scale * origin)
    }

    /// The map that stretches each axis.
    pub(crate) fn scaling(factors: [f32; 2]) -> Self {
        Self::affine(Matrix2::from_diagonal(&vector(factors)), Vector2::zeros())
    }

    /// This map, seen from outside the coordinates that `from` and `to` lead into.
    pub(crate) fn between(self, from: Self, to: Self) -> Option<Self> {
        Some(Self(to.0.try_inverse()? * self.0 * from.0))
    }

    /// Points in front of the camera stay so.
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

    /// The same, in the precision of keypoints.
    pub(crate) fn place(&self, point: [f32; 2]) -> [f32; 2] {
        self.apply(point).map(|at| at as f32)
    }

    /// This map, and after it another.
    pub(crate) fn then(self, next: Self) -> Self {
        Self(next.0 * self.0)
    }

    /// The affine map that agrees with it around a point.
    pub(crate) fn affine_at(&self, point: [f32; 2]) -> Self {
        let linear = self.jacobian(point);
        Self::affine(linear, Vector2::from(self.apply(point)) - linear * vector(point))
    }

    /// Its sign tells on which side of the horizon a point lies.
    pub(crate) fn depth(&self, point: [f32; 2]) -> f64 {
        (self.0 * vector(point).push(1.0)).z
    }

    /// What it does around a point.
    pub(crate) fn local_at(&self, point: [f32; 2]) -> Local {
        let linear = self.jacobian(point).cast::<f32>();
        let turn = Vector2::new(linear.m11 + linear.m22, linear.m21 - linear.m12).normalize();
        let stretch = (linear.norm_squared() / linear.determinant() - 2.0).max(0.0).sqrt();
        Local { growth: linear.determinant().sqrt(), turn: turn.into(), stretch }
    }

    fn jacobian(&self, point: [f32; 2]) -> Matrix2<f64> {
        let mapped = self.0 * vector(point).push(1.0);
        let tilt = mapped.xy() / mapped.z * self.0.fixed_view::<1, 2>(2, 0);
        (self.0.fixed_view::<2, 2>(0, 0) - tilt) / mapped.z
    }

    /// The matrix by rows, with its sign kept: the last row is positive for points in front of the camera.
    #[inline(always)]
    pub(super) fn coefficients(&self) -> [[f32; 3]; 3] {
        self.0.transpose().data.0.map(|row| row.map(|value| value as f32))
    }

    /// Whether a view of a surface could do this around `point`: no mirroring, no strong stretch.
    pub(crate) fn is_plausible_at(&self, point: [f32; 2]) -> bool {
        let local = self.jacobian(point);
        // The squared norm over the determinant is s + 1/s, for a ratio s of the singular values.
        self.depth(point) > 0.0
            && local.norm_squared() < (MAX_STRETCH + 1.0 / MAX_STRETCH) * local.determinant()
    }
}

pub(super) fn vector([x, y]: [f32; 2]) -> Vector2<f64> {
    Vector2::new(x.into(), y.into())
}

/// What a transform does around a point.
#[derive(Clone, Copy)]
pub(crate) struct Local {
    /// The factor of lengths; NaN where it mirrors.
    pub growth: f32,
    /// The cosine and sine of the rotation.
    pub turn: [f32; 2],
    /// √s − 1/√s, for a ratio s of the singular values.
    pub stretch: f32,
}

/// A transform in single precision, for kernels.
#[derive(Clone, Copy)]
pub(crate) struct Map([[f32; 3]; 3]);

impl Map {
    pub fn new(transform: Transform) -> Self {
        Self(transform.coefficients())
    }

    /// Where a point goes, or a place far from any image if that is behind the camera.
    #[inline(always)]
    pub fn visible(&self, point: [f32; 2]) -> [f32; 2] {
        let (to, depth) = self.apply(point);
        if depth > 0.0 { to } else { [-1e9; 2] }
    }

    /// Where a point goes, and its depth, which is positive in front of the camera.
    #[inline(always)]
    pub fn apply(&self, [x, y]: [f32; 2]) -> ([f32; 2], f32) {
        let row = |row: usize| self.0[row][0] * x + self.0[row][1] * y + self.0[row][2];
        let depth = row(2);
        ([row(0) / depth, row(1) / depth], depth)
    }

    /// What a step along an axis becomes, at a point that goes to `to` at this depth.
    #[inline(always)]
    pub fn step(&self, axis: usize, to: [f32; 2], depth: f32) -> [f32; 2] {
        [0, 1].map(|row| (self.0[row][axis] - to[row] * self.0[2][axis]) / depth)
    }
}
