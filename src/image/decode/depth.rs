//! From samples of any depth to bytes.

use half::f16;

/// The type of a decoder's samples, in the machine's byte order.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sample {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
}

/// Makes one byte of each sample, in place. Of a pixel's `channels` the first are `colours`, and any others opacity.
///
/// Cameras keep 10 or 12 bits in 16-bit files, and floats may run to 1, to 255 or to anything, so the range in use
/// decides the scale of the colours.
pub(super) fn narrow(data: &mut Vec<u8>, sample: Sample, channels: usize, colours: usize) {
    let layout =
        Layout { channels, colours, is_float: matches!(sample, Sample::F16 | Sample::F32 | Sample::F64) };
    match sample {
        Sample::U8 => {}
        Sample::U16 => layout.narrow(data, |bytes| u16::from_ne_bytes(bytes).into()),
        Sample::U32 => layout.narrow(data, |bytes| u32::from_ne_bytes(bytes).into()),
        Sample::U64 => layout.narrow(data, |bytes| u64::from_ne_bytes(bytes) as f64),
        Sample::I8 => layout.narrow(data, |bytes| i8::from_ne_bytes(bytes).into()),
        Sample::I16 => layout.narrow(data, |bytes| i16::from_ne_bytes(bytes).into()),
        Sample::I32 => layout.narrow(data, |bytes| i32::from_ne_bytes(bytes).into()),
        Sample::I64 => layout.narrow(data, |bytes| i64::from_ne_bytes(bytes) as f64),
        Sample::F16 => layout.narrow(data, |bytes| f16::from_ne_bytes(bytes).into()),
        Sample::F32 => layout.narrow(data, |bytes| f32::from_ne_bytes(bytes).into()),
        Sample::F64 => layout.narrow(data, f64::from_ne_bytes),
    }
}

struct Layout {
    channels: usize,
    colours: usize,
    is_float: bool,
}

impl Layout {
    fn narrow<const BYTES: usize>(&self, data: &mut Vec<u8>, value: impl Fn([u8; BYTES]) -> f64) {
        let pixels = || data.as_chunks().0.chunks_exact(self.channels);
        let range = |channels: std::ops::Range<usize>| {
            let values = pixels().flat_map(|pixel| &pixel[channels.clone()]).map(|&bytes| value(bytes));
            // Float images mark missing data by NaN, by infinity or by the type's extreme.
            let values = values.filter(|value| value.abs() < 1e30);
            values.fold((0.0f64, 0.0f64), |(low, high), value| (low.min(value), high.max(value)))
        };
        let scales = [0..self.colours, self.colours..self.channels].map(|channels| {
            let (low, high) = range(channels);
            (low, self.gain(high - low))
        });
        let rounding = if self.is_float { 0.5 } else { 0.0 };
        let count = data.len() / BYTES;
        for (index, channel) in (0..count).zip((0..self.channels).cycle()) {
            let (low, gain) = scales[usize::from(channel >= self.colours)];
            data[index] = ((value(data.as_chunks().0[index]) - low) * gain + rounding) as u8;
        }
        data.truncate(count);
        data.shrink_to_fit();
    }

    /// The factor that brings values from 0 to `top` into a byte. The usual ranges keep their exact levels.
    fn gain(&self, top: f64) -> f64 {
        match top {
            _ if !self.is_float => 0.5f64.powi((top as u64 | 0xFF).ilog2() as i32 - 7),
            0.0625..=1.0 => 255.0,
            16.0..=255.0 => 1.0,
            _ => 255.0 / top.max(f64::MIN_POSITIVE),
        }
    }
}
