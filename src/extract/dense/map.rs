//! A feature map as an accelerator leaves it in memory.

use half::f16;
use ndarray::{Array3, ArrayView3, CowArray, Ix3, ShapeBuilder};

use crate::error::{Result, ensure};
use crate::features::check_finite;
use crate::runtime::memory;

/// The most values in one map. ResNet-50's third stage has 2²⁴ for an image of 2048 × 2048.
pub const MAX_MAP_VALUES: usize = 1 << 28;
const MAX_CHANNELS: usize = 1 << 16;

/// The values of a feature map, in the type that the network gave.
#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    /// Single precision.
    F32(&'a [f32]),
    /// IEEE half precision.
    F16(&'a [f16]),
    /// Signed quantised values.
    I8(&'a [i8], Quantisation),
    /// Unsigned quantised values.
    U8(&'a [u8], Quantisation),
}

/// An integer q stands for `scale` · (q − `zero_point`).
#[derive(Clone, Copy, Debug)]
pub struct Quantisation {
    /// The real size of one step.
    pub scale: f32,
    /// The integer that stands for 0.
    pub zero_point: i32,
}

impl Quantisation {
    fn real(self, value: impl Into<f32>) -> f32 {
        self.scale * (value.into() - self.zero_point as f32)
    }
}

/// Where the values of a map lie.
#[derive(Clone, Copy, Debug)]
pub struct MapLayout {
    /// Rows, columns and channels.
    pub shape: [usize; 3],
    /// Values from one row, column and channel to the next.
    pub strides: [usize; 3],
}

impl MapLayout {
    /// The number of values from the first to past the last.
    pub fn span(&self) -> Result<usize> {
        let shape @ [rows, columns, channels] = self.shape;
        let name = format_args!("{channels} channels of {columns} × {rows} cells");
        ensure!(!shape.contains(&0), Argument, "a map of {name} is empty");
        ensure!(
            rows.saturating_mul(columns).saturating_mul(channels) <= MAX_MAP_VALUES
                && channels <= MAX_CHANNELS,
            Limit,
            "a map of {name} is past the limit of {MAX_MAP_VALUES} values or {MAX_CHANNELS} channels"
        );
        let reaches =
            shape.into_iter().zip(self.strides).map(|(side, stride)| (side - 1).saturating_mul(stride));
        Ok(reaches.fold(1, usize::saturating_add))
    }

    /// Every value as a float, with the channels of a cell side by side.
    fn gather<T: Copy>(&self, values: &[T], real: impl Fn(T) -> f32) -> Result<Array3<f32>> {
        let span = self.span()?;
        let [rows, columns, channels] = self.shape;
        let [down, across, deeper] = self.strides;
        ensure!(values.len() >= span, Argument, "the map needs {span} values but has {}", values.len());
        // What is made of a map afterwards, its attention and its chosen cells, takes up to twice as much again.
        let _claim = memory::claim(8 * rows * columns * (channels + 16), "the feature map")?;
        let mut cells = memory::zeroed(rows * columns * channels, "the feature map")?;
        // Planes are read a cache line of channels at a time, so that neither side's lines are fetched twice.
        let at_once = if deeper == 1 { channels } else { 16 };
        for first in (0..channels).step_by(at_once) {
            for (row, line) in cells.chunks_exact_mut(columns * channels).enumerate() {
                for (column, cell) in line.chunks_exact_mut(channels).enumerate() {
                    let source = &values[row * down + column * across + first * deeper..];
                    let target = cell[first..channels.min(first + at_once)].iter_mut();
                    if deeper == 1 {
                        target.zip(source).for_each(|(target, &value)| *target = real(value));
                    } else {
                        target
                            .enumerate()
                            .for_each(|(channel, target)| *target = real(source[channel * deeper]));
                    }
                }
            }
        }
        check_finite("cell", &cells, channels)?;
        Ok(Array3::from_shape_vec(self.shape, cells).expect("the cells were made to this shape"))
    }
}

/// A network's feature map, which is read in place.
#[derive(Clone, Copy, Debug)]
pub struct Map<'a> {
    /// From the first value to the last.
    pub values: Values<'a>,
    /// Where each value lies among them.
    pub layout: MapLayout,
}

impl<'a> Map<'a> {
    /// The same as [`cells`](Self::cells), but packed floats stay where and as they are, and unchecked.
    pub(crate) fn in_place(&self) -> Result<CowArray<'a, f32, Ix3>> {
        let (MapLayout { shape, strides }, span) = (self.layout, self.layout.span()?);
        if let Values::F32(values) = self.values
            && let Some(values) = values.get(..span).filter(|_| span == shape.iter().product::<usize>())
            && let Ok(view) = ArrayView3::from_shape(shape.strides(strides), values)
        {
            return Ok(view.into());
        }
        self.cells().map(Into::into)
    }

    /// The map as packed rows, columns and channels of finite floats.
    pub fn cells(&self) -> Result<Array3<f32>> {
        if let Values::I8(_, Quantisation { scale, .. }) | Values::U8(_, Quantisation { scale, .. }) =
            self.values
        {
            ensure!(
                scale > 0.0 && scale.is_finite(),
                Argument,
                "scale is {scale}; an integer map needs one above 0"
            );
        }
        match self.values {
            Values::F32(values) => self.layout.gather(values, |value| value),
            Values::F16(values) => self.layout.gather(values, f16::to_f32_const),
            Values::I8(values, quantisation) => self.layout.gather(values, |value| quantisation.real(value)),
            Values::U8(values, quantisation) => self.layout.gather(values, |value| quantisation.real(value)),
        }
    }
}
