//! Vectors of one length, packed.

use ndarray::{Array2, ArrayView2};

use crate::error::{Result, ensure};
use crate::features::MAX_GLOBAL_DIMENSIONS;

#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    pub(crate) values: &'a [f32],
    pub(crate) dimensions: usize,
}

impl<'a> Rows<'a> {
    pub fn new(values: &'a [f32], dimensions: usize) -> Result<Self> {
        ensure!(
            dimensions <= MAX_GLOBAL_DIMENSIONS,
            Limit,
            "{dimensions} dimensions are past the limit of {MAX_GLOBAL_DIMENSIONS}"
        );
        let length = values.len();
        ensure!(
            dimensions > 0 && length.is_multiple_of(dimensions),
            Argument,
            "{length} values do not make rows of {dimensions} dimensions"
        );
        Ok(Self { values, dimensions })
    }

    /// Of a matrix that this library made, which is packed.
    pub(crate) fn of(matrix: &'a Array2<f32>) -> Self {
        Self { values: matrix.as_slice().unwrap_or_default(), dimensions: matrix.ncols().max(1) }
    }

    pub(crate) fn len(self) -> usize {
        self.values.len() / self.dimensions
    }

    #[inline(always)]
    pub(crate) fn row(self, index: usize) -> &'a [f32] {
        &self.values[index * self.dimensions..][..self.dimensions]
    }

    #[inline(always)]
    pub(crate) fn iter(self) -> std::slice::ChunksExact<'a, f32> {
        self.values.chunks_exact(self.dimensions)
    }

    pub(crate) fn chunks(self, rows: usize) -> impl Iterator<Item = Self> {
        self.values.chunks(rows * self.dimensions).map(move |values| Self { values, ..self })
    }

    pub(crate) fn view(self) -> ArrayView2<'a, f32> {
        ArrayView2::from_shape((self.len(), self.dimensions), self.values).expect("the length is the product")
    }
}
