//! The receptive-field calculator.

use libc::c_int;

use super::arguments::{count, pointer, slice};
use super::error::boundary;
use crate::error::Result;
use crate::extract::{Layer, ReceptiveField};

/// Cell j of a feature map sees size pixels from stride * j - padding on.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct hz_receptive_field {
    pub size: c_int,
    pub stride: c_int,
    pub padding: c_int,
    /// The number of cells; 0 if no input width was given.
    pub output_width: c_int,
}

/// Computes the receptive field of a network's feature map along one axis.
///
/// layers holds the kernel, stride and padding of each convolution or pooling, first to last. input_width may be 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_receptive_field_compute(
    layers: *const c_int,
    layer_count: c_int,
    input_width: c_int,
    out: *mut hz_receptive_field,
) -> c_int {
    boundary(|| unsafe {
        let layers = slice("layers", layers.cast::<[c_int; 3]>(), count("layer_count", layer_count)?)?;
        let read = |(index, values): (usize, &[c_int; 3])| {
            let [kernel, stride, padding] =
                values.map(|value| count(&format!("a value of layers[{index}]"), value));
            Ok(Layer { kernel: kernel? as u32, stride: stride? as u32, padding: padding? as u32 })
        };
        let layers = layers.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?;
        let input_width = Some(count("input_width", input_width)? as u32).filter(|&width| width > 0);
        let field = ReceptiveField::of(&layers, input_width)?;
        let [size, stride, padding, output_width] =
            [field.size, field.stride, field.padding, field.output_width.unwrap_or(0)].map(u32::cast_signed);
        pointer("out", out)?.write(hz_receptive_field { size, stride, padding, output_width });
        Ok(())
    })
}
