//! Feature maps from a caller's own network, and the features that they make.

use libc::{c_int, c_void};

use super::arguments::{array, count, fill, pointer, slice};
use super::error::boundary;
use super::features::hz_features;
use super::growable::Growable;
use super::handle::engine;
use super::object::Object;
use crate::error::{Result, ensure, error};
use crate::extract::dense::gem;
use crate::extract::dense::{Level, MAX_LEVELS, Map, MapLayout, Quantisation, Values};
use crate::features::check_finite;
use crate::image::Extent;

pub const HZ_TYPE_F32: c_int = 0;
/// IEEE half precision.
pub const HZ_TYPE_F16: c_int = 1;
pub const HZ_TYPE_I8: c_int = 2;
pub const HZ_TYPE_U8: c_int = 3;

/// A plane for each channel.
pub const HZ_LAYOUT_CHW: c_int = 0;
/// The channels of a cell side by side.
pub const HZ_LAYOUT_HWC: c_int = 1;

/// A feature map, read in place during the call. Start from HZ_MAP_INIT.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hz_map {
    pub struct_size: u32,
    /// One of HZ_TYPE_*.
    pub value_type: c_int,
    /// One of HZ_LAYOUT_*.
    pub layout: c_int,
    pub channels: c_int,
    pub height: c_int,
    pub width: c_int,
    pub data: *const c_void,
    /// Bytes from one channel, row and column to the next; 0 means packed, as the layout has it.
    pub channel_stride: usize,
    pub row_stride: usize,
    pub column_stride: usize,
    /// For the integer types: q stands for scale * (q - zero_point).
    pub scale: f32,
    pub zero_point: c_int,
}

impl Growable for hz_map {
    const REQUIRED_BYTES: usize = std::mem::offset_of!(Self, channel_stride);
}

impl hz_map {
    pub(super) unsafe fn open<'a>(name: &str, map: *const Self) -> Result<Map<'a>> {
        unsafe { Self::copied(name, map)?.read() }.map_err(|error| error.about(name))
    }

    unsafe fn read<'a>(&self) -> Result<Map<'a>> {
        let quantisation = Quantisation { scale: self.scale, zero_point: self.zero_point };
        unsafe {
            match self.value_type {
                HZ_TYPE_F32 => self.with(Values::F32),
                HZ_TYPE_F16 => self.with(Values::F16),
                HZ_TYPE_I8 => self.with(|values| Values::I8(values, quantisation)),
                HZ_TYPE_U8 => self.with(|values| Values::U8(values, quantisation)),
                other => Err(error!(Argument, "value_type is {other}; it must be one of HZ_TYPE_*")),
            }
        }
    }

    unsafe fn with<'a, T: 'a>(&self, values: impl FnOnce(&'a [T]) -> Values<'a>) -> Result<Map<'a>> {
        let shape =
            [count("height", self.height)?, count("width", self.width)?, count("channels", self.channels)?];
        let innermost_first = match self.layout {
            HZ_LAYOUT_CHW => [1, 0, 2],
            HZ_LAYOUT_HWC => [2, 1, 0],
            other => return Err(error!(Argument, "layout is {other}; it must be one of HZ_LAYOUT_*")),
        };
        let given =
            [("row", self.row_stride), ("column", self.column_stride), ("channel", self.channel_stride)];
        let (mut strides, mut packed) = ([0; 3], size_of::<T>());
        for axis in innermost_first {
            let (name, stride) = given[axis];
            ensure!(
                stride == 0 || stride >= packed && stride % size_of::<T>() == 0,
                Argument,
                "{name}_stride is {stride} bytes; it must be whole values, and at least the {packed} bytes of a {name}"
            );
            strides[axis] = stride.max(packed) / size_of::<T>();
            packed = stride.max(packed).saturating_mul(shape[axis]);
        }
        let layout = MapLayout { shape, strides };
        Ok(Map { values: values(unsafe { slice("data", self.data.cast(), layout.span()?) }?), layout })
    }
}

/// What a network gave for an image at one scale. Start from HZ_LEVEL_INIT.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hz_level {
    pub struct_size: u32,
    /// The size of the network's input.
    pub input_width: c_int,
    pub input_height: c_int,
    /// In a letterbox: x, y, width and height of the part of the input that the image fills. All 0 means
    /// that the image is stretched over the whole.
    pub content: [f32; 4],
    /// The map whose cells are the local descriptors. NULL if this scale is only for the global one.
    pub local: *const hz_map,
    /// NULL, or one channel with the attention of each cell of local.
    pub attention: *const hz_map,
    /// NULL, or a map to pool by GeM, or one cell that is the global descriptor. If no level has one,
    /// the local maps are pooled.
    pub global: *const hz_map,
}

impl Growable for hz_level {
    const REQUIRED_BYTES: usize = std::mem::offset_of!(Self, attention);
}

impl hz_level {
    unsafe fn read<'a>(&self) -> Result<Level<'a>> {
        let map = |name, map: *const hz_map| {
            (!map.is_null()).then(|| unsafe { hz_map::open(name, map) }).transpose()
        };
        Ok(Level {
            local: map("local", self.local)?,
            attention: map("attention", self.attention)?,
            global: map("global", self.global)?,
            input: [count("input_width", self.input_width)?, count("input_height", self.input_height)?],
            content: Some(bytemuck::cast(self.content)).filter(|&content| content != Extent::default()),
        })
    }
}

/// Makes the features of an image of width x height from the maps that the caller's network gave for it,
/// as the handle's [dense] configuration and codebook say. Free them with hz_features_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_maps_extract(
    handle: *const c_void,
    levels: *const hz_level,
    level_count: c_int,
    width: c_int,
    height: c_int,
    out: *mut *mut hz_features,
) -> c_int {
    boundary(|| unsafe {
        let engine = engine(handle)?;
        let out = pointer("out", out)?;
        let size = [count("width", width)?, count("height", height)?];
        let mut next = levels;
        let level_count = count("level_count", level_count)?;
        ensure!(level_count <= MAX_LEVELS, Limit, "{level_count} levels is past the limit of {MAX_LEVELS}");
        let read = |index| {
            let name = format!("levels[{index}]");
            let level = hz_level::copied(&name, next)?;
            // A caller's struct may be longer or shorter than ours.
            next = next.wrapping_byte_add(level.struct_size as usize);
            level.read().map_err(|error| error.about(name))
        };
        let levels = (0..level_count).map(read).collect::<Result<Vec<_>>>()?;
        out.write(hz_features::give(engine.extract_maps(&levels, size)?));
        Ok(())
    })
}

/// Writes the generalised mean of each channel: (mean of max(x, 1e-6) ^ power) ^ (1 / power). DELG's power is 3.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gem_pool(map: *const hz_map, power: f32, pooled: *mut f32) -> c_int {
    boundary(|| unsafe {
        ensure!((1.0..=100.0).contains(&power), Argument, "power is {power}; it must be from 1 to 100");
        let cpu = crate::simd::Cpu::choose()?;
        let values = gem(cpu, hz_map::open("map", map)?.in_place()?.view(), power);
        check_finite("map: channel", values.as_slice().unwrap_or_default(), 1)?;
        fill(array("pooled", pooled, values.len())?, values);
        Ok(())
    })
}
