//! From the cells of a feature map to one descriptor of the whole image.

use ndarray::{Array1, ArrayView3, ArrayViewMut1, Axis};

/// The generalised mean of each channel (Radenović, Tolias and Chum, 2018), over cells laid out as rows,
/// columns and channels.
pub fn gem(cells: ArrayView3<f32>, power: f32) -> Array1<f32> {
    const FLOOR: f32 = 1e-6;
    let (rows, columns, channels) = cells.dim();
    // Each channel is taken as a share of its largest value, which no power overflows.
    let (mut top, mut sums) = (Array1::from_elem(channels, FLOOR), Array1::<f32>::zeros(channels));
    cells.rows().into_iter().for_each(|cell| top.zip_mut_with(&cell, |top, &value| *top = top.max(value)));
    for cell in cells.lanes(Axis(2)) {
        let shares = ndarray::Zip::from(&mut sums).and(&cell).and(&top);
        if power == 3.0 {
            shares.for_each(|sum, value, top| *sum += (value.max(FLOOR) / top).powi(3));
        } else {
            shares.for_each(|sum, value, top| *sum += (value.max(FLOOR) / top).powf(power));
        }
    }
    sums.mapv(|sum| (sum / (rows * columns) as f32).powf(power.recip())) * top
}

/// Scales a vector to length 1, unless it is 0.
pub(crate) fn normalise(mut vector: ArrayViewMut1<f32>) {
    vector *= vector.dot(&vector).sqrt().max(f32::MIN_POSITIVE).recip();
}
