//! Vectors of one length, packed.

use ndarray::{Array2, ArrayView2};

use crate::error::{Result, ensure, error};
use crate::features::MAX_GLOBAL_DIMENSIONS;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rows<'a> {
    pub values: &'a [f32],
    pub dimensions: usize,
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

    /// Of a caller's matrix, which errors call `name`.
    pub fn of_view(name: &str, matrix: ArrayView2<'a, f32>) -> Result<Self> {
        let values =
            matrix.to_slice().ok_or_else(|| error!(Argument, "the rows of {name} are not packed"))?;
        Self::new(values, matrix.ncols())
    }

    /// Of a matrix that this library made, which is packed.
    pub fn of(matrix: &'a Array2<f32>) -> Self {
        Self { values: matrix.as_slice().unwrap_or_default(), dimensions: matrix.ncols().max(1) }
    }

    pub fn len(self) -> usize {
        self.values.len() / self.dimensions
    }

    #[inline(always)]
    pub fn row(self, index: usize) -> &'a [f32] {
        &self.values[index * self.dimensions..][..self.dimensions]
    }

    #[inline(always)]
    pub fn iter(self) -> std::slice::ChunksExact<'a, f32> {
        self.values.chunks_exact(self.dimensions)
    }

    pub fn chunks(self, rows: usize) -> impl Iterator<Item = Self> {
        self.values.chunks(rows * self.dimensions).map(move |values| Self { values, ..self })
    }

    pub fn view(self) -> ArrayView2<'a, f32> {
        ArrayView2::from_shape((self.len(), self.dimensions), self.values).expect("the length is the product")
    }
}
