//! Float descriptors, and the int8 codes of their directions.

use crate::error::{Result, error};
use crate::simd::Codes;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Floats {
    /// Packed rows, as they were given.
    pub values: Vec<f32>,
    /// Of the shortest row and of the longest.
    pub lengths: [f32; 2],
    /// The furthest that a code, in [`Codes::UNIT`]s, lies from its row's direction.
    rounding: f32,
}

impl Floats {
    pub fn coded(values: &[f32], dimensions: usize) -> Result<(Self, Codes)> {
        check_finite("descriptors", values, dimensions)?;
        let mut codes = Codes::with_capacity(dimensions, values.len() / dimensions);
        let (mut unit, mut code) = (vec![0.0; dimensions], vec![0; dimensions]);
        let (mut shortest, mut longest, mut worst) = (f32::MAX, 0.0f32, 0.0f32);
        for row in values.chunks_exact(dimensions) {
            let length = row.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
            let inverse = length.max(f64::MIN_POSITIVE).recip();
            unit.iter_mut().zip(row).for_each(|(unit, &value)| *unit = (f64::from(value) * inverse) as f32);
            Codes::quantise(&unit, Codes::UNIT, &mut code);
            codes.push(&code);
            let errors =
                unit.iter().zip(&code).map(|(unit, &code)| (unit * Codes::UNIT - f32::from(code)).powi(2));
            worst = worst.max(errors.sum());
            (shortest, longest) = (shortest.min(length as f32), longest.max(length as f32));
        }
        let lengths = [shortest.min(longest), longest];
        let rounding = worst.sqrt() / Codes::UNIT;
        Ok((Self { values: values.to_vec(), lengths, rounding }, codes))
    }

    /// The furthest that a code, in [`Codes::UNIT`]s, can lie from its row divided by `length`. A little is
    /// added for the rounding of floats.
    pub fn code_error(&self, length: f32) -> f32 {
        let [shortest, longest] = self.lengths.map(|own| (own / length - 1.0).abs());
        self.rounding + shortest.max(longest) + 1e-4
    }
}

pub(crate) fn check_finite(name: &str, values: &[f32], row_length: usize) -> Result<()> {
    // Without an early exit, the usual case is a vector loop.
    if values.iter().fold(true, |finite, value| finite & value.is_finite()) {
        return Ok(());
    }
    let row = values.iter().take_while(|value| value.is_finite()).count() / row_length;
    Err(error!(Argument, "{name}[{row}] holds NaN or an infinite value"))
}
