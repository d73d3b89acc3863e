//! How much each cell of a feature map matters: DELF's attention head (Noh et al., 2017).

use ndarray::{Array1, Array2, Array3, ArrayView2, ArrayView3, Axis, s};

use crate::error::{Result, ensure};
use crate::extract::weights::{Convolution, Weights};

/// Two convolutions with "same" padding, and a batch norm and a ReLU between them.
pub struct Attention {
    hidden: Convolution,
    score: Convolution,
}

/// One value for each cell.
pub struct Attended {
    /// Before the softplus.
    pub scores: Array2<f32>,
    /// After it; features are chosen by these.
    pub weights: Array2<f32>,
}

impl Attention {
    /// From a safetensors file with `conv1`, `conv2` and, unless it is folded into the first, `bn`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        crate::error::unless_smallest!("apply attention");
        let weights = Weights::new(bytes)?;
        let hidden = weights.convolution("conv1", weights.has("bn.weight").then_some("bn"))?;
        let score = weights.convolution("conv2", None)?;
        weights.check_all_read(|_| true).and_then(|()| Self::new(hidden, score))
    }

    pub(crate) fn new(hidden: Convolution, score: Convolution) -> Result<Self> {
        let found = &score.kernel.shape()[..2];
        let needed = [1, hidden.bias.len()];
        ensure!(
            found == needed,
            Format,
            "the shape of conv2.weight begins {found:?}; it must begin {needed:?}"
        );
        Ok(Self { hidden, score })
    }

    /// The head's score and its softplus; with no head, each cell's length as both.
    pub fn attend(head: Option<&Self>, cells: ArrayView3<f32>) -> Result<Attended> {
        let Some(Self { hidden, score }) = head else {
            let lengths = lengths(cells);
            return Ok(Attended { scores: lengths.clone(), weights: lengths });
        };
        let (given, taken) = (cells.len_of(Axis(2)), hidden.kernel.len_of(Axis(1)));
        ensure!(
            given == taken,
            Incompatible,
            "the attention takes {taken} channels, and the map has {given}"
        );
        let hidden = convolve(cells, hidden).mapv_into(|value| value.max(0.0));
        let scores = convolve(hidden.view(), score).remove_axis(Axis(2));
        Ok(Attended { weights: scores.mapv(|score| score.max(0.0) + (-score.abs()).exp().ln_1p()), scores })
    }
}

impl Attended {
    /// The mean over the cells of each one's direction times its weight.
    pub fn pool(&self, cells: ArrayView3<f32>) -> Array1<f32> {
        let factors =
            &self.weights / lengths(cells).mapv(|length| length.max(1e-12)) / self.weights.len() as f32;
        let mut pooled = Array1::zeros(cells.len_of(Axis(2)));
        cells.rows().into_iter().zip(&factors).for_each(|(cell, &factor)| pooled.scaled_add(factor, &cell));
        pooled
    }
}

fn lengths(cells: ArrayView3<f32>) -> Array2<f32> {
    cells.map_axis(Axis(2), |cell| cell.dot(&cell).sqrt())
}

/// One matrix product for each tap. An even kernel has its extra padding at the end, as in TensorFlow and PyTorch.
fn convolve(cells: ArrayView3<f32>, Convolution { kernel, bias }: &Convolution) -> Array3<f32> {
    let ((rows, columns, channels), (outputs, _, height, width)) = (cells.dim(), kernel.dim());
    let flat = cells.to_shape((rows * columns, channels)).expect("the size is the same");
    let mut result = Array3::zeros((rows, columns, outputs)) + bias;
    // The cells that a tap reaches from inside the map, and the cells that it reads.
    let overlap = |side: usize, tap: usize, taps: usize| {
        let before = ((taps - 1) / 2).saturating_sub(tap);
        let after = tap.saturating_sub((taps - 1) / 2);
        let length = side.checked_sub(before + after)?;
        Some((before..before + length, after..after + length))
    };
    for (y, x) in ndarray::indices((height, width)) {
        let Some(((to_y, from_y), (to_x, from_x))) = overlap(rows, y, height).zip(overlap(columns, x, width))
        else {
            continue;
        };
        let tap: ArrayView2<f32> = kernel.slice(s![.., .., y, x]);
        let products = flat.dot(&tap.t());
        let products = products.to_shape((rows, columns, outputs)).expect("the size is the same");
        result.slice_mut(s![to_y, to_x, ..]).scaled_add(1.0, &products.slice(s![from_y, from_x, ..]));
    }
    result
}
