//! candle's tensors, in the terms that the library's heads are written in.

use std::ops::{Add, Div, Mul, Sub};

use candle_core::{DType, Device};
use hz_rerank::toolbox::head::Tensor;
use ndarray::{Array3, ArrayD, ArrayRef, Dimension};

/// A tensor that remembers how it was made, for its gradient.
#[derive(Clone)]
pub struct Tracked(pub candle_core::Tensor);

/// On a CPU, candle fails only for shapes that do not fit, which is a fault of this crate.
pub fn sure<T>(result: candle_core::Result<T>) -> T {
    result.expect("the shapes fit")
}

impl Tracked {
    pub fn new<D: Dimension>(values: &ArrayRef<f32, D>) -> Self {
        let packed = values.as_standard_layout();
        Self(sure(candle_core::Tensor::from_slice(
            packed.as_slice().unwrap_or_default(),
            values.shape(),
            &Device::Cpu,
        )))
    }

    /// A matrix of this one's precision.
    pub fn table(&self, rows: usize, columns: usize, value: impl Fn(usize, usize) -> f32) -> Self {
        self.constant(
            [1, rows, columns],
            (0..rows * columns).map(|at| value(at / columns, at % columns)).collect(),
        )
    }

    pub fn values(&self) -> Array3<f32> {
        let values = sure(self.0.to_dtype(DType::F32).and_then(|all| all.flatten_all()?.to_vec1()));
        Array3::from_shape_vec(self.dims(), values).expect("the length is the product")
    }

    pub fn stored(&self) -> ArrayD<f32> {
        self.values().into_dyn()
    }

    /// The mean of all values, as a tensor.
    pub fn average(&self) -> Self {
        Self(sure(self.0.mean_all().and_then(|mean| mean.reshape((1, 1, 1)))))
    }

    pub fn number(&self) -> f64 {
        sure(self.0.to_dtype(DType::F64).and_then(|all| all.mean_all()?.to_scalar()))
    }

    /// The same values, through which no gradient flows.
    pub fn detached(&self) -> Self {
        Self(self.0.detach())
    }

    /// The rows with these indices.
    pub fn rows(&self, indices: &[usize]) -> Self {
        let indices = candle_core::Tensor::from_iter(indices.iter().map(|&index| index as u32), &Device::Cpu);
        Self(sure(indices.and_then(|indices| self.0.contiguous()?.index_select(&indices, 1))))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $broadcast:ident),*) => {$(
        impl $name for Tracked {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self(sure(self.0.$broadcast(&other.0)))
            }
        }

        impl $name<f64> for Tracked {
            type Output = Self;

            fn $method(self, other: f64) -> Self {
                Self(sure($name::$method(self.0, other)))
            }
        }
    )*};
}

operators!(Add add broadcast_add, Sub sub broadcast_sub, Mul mul broadcast_mul, Div div broadcast_div);

macro_rules! each_value {
    ($($method:ident $theirs:ident),*) => {$(
        fn $method(&self) -> Self {
            Self(sure(self.0.$theirs()))
        }
    )*};
}

impl Tensor for Tracked {
    each_value!(exp exp, ln log, sqrt sqrt, relu relu, square sqr, t t);

    fn dims(&self) -> [usize; 3] {
        sure(self.0.dims3()).into()
    }

    fn constant(&self, dims: [usize; 3], values: Vec<f32>) -> Self {
        Self(sure(
            candle_core::Tensor::from_vec(values, &dims, &Device::Cpu)
                .and_then(|made| made.to_dtype(self.0.dtype())),
        ))
    }

    fn sum(&self, axis: usize) -> Self {
        Self(sure(self.0.sum_keepdim(axis)))
    }

    fn max(&self, axis: usize) -> Self {
        // candle would give the whole gradient to each of several equal maxima.
        Self(sure(self.0.argmax_keepdim(axis).and_then(|places| self.0.contiguous()?.gather(&places, axis))))
    }

    fn matmul(&self, other: &Self) -> Self {
        Self(sure(self.0.contiguous().and_then(|own| own.matmul(&other.0.contiguous()?))))
    }

    fn reshape(&self, dims: [usize; 3]) -> Self {
        Self(sure(self.0.reshape(&dims)))
    }

    fn narrow(&self, axis: usize, start: usize, length: usize) -> Self {
        Self(sure(self.0.narrow(axis, start, length)))
    }

    fn join(parts: &[Self], axis: usize) -> Self {
        Self(sure(candle_core::Tensor::cat(&parts.iter().map(|part| &part.0).collect::<Vec<_>>(), axis)))
    }

    /// Smooth, so that its gradient at 0, where an attention begins, is the true ½.
    fn softplus(&self) -> Self {
        let top = self.relu().detached();
        ((self.clone() - top.clone()).exp() + (top.clone() * -1.0).exp()).ln() + top
    }
}
