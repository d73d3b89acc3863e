//! A transformer's position embeddings, on a grid of any size.

use ndarray::{Array2, Array3, s};

/// The embeddings of the patches' places, as learned on a square grid.
pub(super) struct Positions(pub Array3<f32>);

impl Positions {
    /// One row for each patch of a grid of another size, by PyTorch's bicubic interpolation.
    pub fn on_grid(&self, rows: usize, columns: usize) -> Array2<f32> {
        let (side, _, width) = self.0.dim();
        let mut resized = Array2::zeros((rows * columns, width));
        for (index, mut patch) in resized.outer_iter_mut().enumerate() {
            for (y, down) in cubic_taps(index / columns, rows, side) {
                for (x, across) in cubic_taps(index % columns, columns, side) {
                    patch.scaled_add(down * across, &self.0.slice(s![y, x, ..]));
                }
            }
        }
        resized
    }
}

/// Keys's kernel with a = −0.75, on a grid whose edges stay in place.
fn cubic_taps(index: usize, to: usize, from: usize) -> [(usize, f32); 4] {
    const A: f32 = -0.75;
    let place = (index as f32 + 0.5) * from as f32 / to as f32 - 0.5;
    [-1.0, 0.0, 1.0, 2.0].map(|offset| {
        let tap = place.floor() + offset;
        let t = (place - tap).abs();
        let weight = if t <= 1.0 {
            ((A + 2.0) * t - (A + 3.0)) * t * t + 1.0
        } else {
            A * (((t - 5.0) * t + 8.0) * t - 4.0)
        };
        ((tap as usize).min(from - 1), weight)
    })
}
