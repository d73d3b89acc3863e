//! The few operations that a head is written in, so that one definition serves training, on an autodiff
//! crate, and use, on plain arrays.

use std::ops::{Add, Div, Mul, Sub};

use ndarray::{ArcArray, Array3, Axis, Ix3, Slice};

/// Three axes. Arithmetic broadcasts those of length 1; shapes that do not fit are a fault of the caller's code.
pub trait Tensor:
    Clone
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    fn dims(&self) -> [usize; 3];
    /// Of the precision of this one.
    fn constant(&self, dims: [usize; 3], values: Vec<f32>) -> Self;
    fn exp(&self) -> Self;
    fn ln(&self) -> Self;
    fn sqrt(&self) -> Self;
    fn relu(&self) -> Self;
    /// Both leave the axis with length 1.
    fn sum(&self, axis: usize) -> Self;
    fn max(&self, axis: usize) -> Self;
    /// A product for each place along the first axis.
    fn matmul(&self, other: &Self) -> Self;
    /// Swaps the last two axes.
    fn t(&self) -> Self;
    fn reshape(&self, dims: [usize; 3]) -> Self;
    fn narrow(&self, axis: usize, start: usize, length: usize) -> Self;
    fn join(parts: &[Self], axis: usize) -> Self;

    /// Every row times one matrix.
    fn dot(&self, matrix: &Self) -> Self {
        let [batch, rows, columns] = self.dims();
        self.reshape([1, batch * rows, columns]).matmul(matrix).reshape([batch, rows, matrix.dims()[2]])
    }

    fn square(&self) -> Self {
        self.clone() * self.clone()
    }

    fn mean(&self, axis: usize) -> Self {
        self.sum(axis) * (self.dims()[axis] as f64).recip()
    }

    /// Each row with length 1.
    fn unit(&self) -> Self {
        self.clone() / (self.square().sum(2) + 1e-12).sqrt()
    }

    /// Of each row.
    fn log_sum_exp(&self) -> Self {
        let top = self.max(2);
        (self.clone() - top.clone()).exp().sum(2).ln() + top
    }

    fn softmax(&self) -> Self {
        (self.clone() - self.log_sum_exp()).exp()
    }

    fn abs(&self) -> Self {
        self.relu() + (self.clone() * -1.0).relu()
    }

    fn softplus(&self) -> Self {
        self.relu() + ((self.abs() * -1.0).exp() + 1.0).ln()
    }

    fn sigmoid(&self) -> Self {
        (self.clone() - self.softplus()).exp()
    }
}

#[derive(Clone)]
pub struct Plain(pub ArcArray<f32, Ix3>);

impl From<Array3<f32>> for Plain {
    fn from(values: Array3<f32>) -> Self {
        Self(values.into())
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl $name for Plain {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                (&self.0).$method(&other.0).into()
            }
        }

        impl $name<f64> for Plain {
            type Output = Self;

            fn $method(self, other: f64) -> Self {
                Self(self.0.$method(other as f32))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Tensor for Plain {
    fn dims(&self) -> [usize; 3] {
        self.0.dim().into()
    }

    fn constant(&self, dims: [usize; 3], values: Vec<f32>) -> Self {
        Array3::from_shape_vec(dims, values).expect("the length is the product").into()
    }

    fn exp(&self) -> Self {
        self.0.exp().into()
    }

    fn ln(&self) -> Self {
        self.0.ln().into()
    }

    fn sqrt(&self) -> Self {
        self.0.sqrt().into()
    }

    fn relu(&self) -> Self {
        self.0.mapv(|value| value.max(0.0)).into()
    }

    fn sum(&self, axis: usize) -> Self {
        self.0.sum_axis(Axis(axis)).insert_axis(Axis(axis)).into()
    }

    fn max(&self, axis: usize) -> Self {
        self.0.fold_axis(Axis(axis), f32::MIN, |top, &value| top.max(value)).insert_axis(Axis(axis)).into()
    }

    fn matmul(&self, other: &Self) -> Self {
        let products =
            self.0.outer_iter().zip(other.0.outer_iter()).map(|(a, b)| a.dot(&b).insert_axis(Axis(0)).into());
        Self::join(&products.collect::<Vec<_>>(), 0)
    }

    fn t(&self) -> Self {
        Self(self.0.clone().permuted_axes([0, 2, 1]))
    }

    fn reshape(&self, dims: [usize; 3]) -> Self {
        Self(self.0.clone().into_shape_clone(dims).expect("the size is the same"))
    }

    fn narrow(&self, axis: usize, start: usize, length: usize) -> Self {
        Self(self.0.clone().slice_axis_move(Axis(axis), Slice::from(start..start + length)))
    }

    fn join(parts: &[Self], axis: usize) -> Self {
        let views: Vec<_> = parts.iter().map(|part| part.0.view()).collect();
        ndarray::concatenate(Axis(axis), &views).expect("the other axes agree").into()
    }
}
