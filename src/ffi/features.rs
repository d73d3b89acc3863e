//! Features: built from arrays, inspected, saved and loaded.

use std::ptr::null;
use std::sync::Arc;

use libc::{c_char, c_int, c_void};

use super::arguments::{self, optional_slice, pointer, slice};
use super::error::boundary;
use super::growable::Growable;
use super::object::Object;
use super::paths::file_path;
use crate::engine;
use crate::error::{Result, ensure, error};
use crate::features::{Arrays, Descriptors, Family, Features};

/// Rows of float.
pub const HZ_DESCRIPTOR_FLOAT: c_int = 0;
/// Rows of bytes, compared by Hamming distance.
pub const HZ_DESCRIPTOR_BINARY: c_int = 1;
/// Rows of int8_t that the library extracted.
pub const HZ_DESCRIPTOR_BUILTIN: c_int = 2;

/// One image's features. They never change, so threads and handles may share them.
pub struct hz_features {
    _opaque: (),
}

impl Object for hz_features {
    const TAG: [u8; 8] = *b"\xFFHZFEATS";
    const NAME: &str = "an hz_features";
    type Value = Arc<Features>;
}

/// A caller's own features. Start from HZ_ARRAYS_INIT. The arrays are copied.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hz_arrays {
    pub struct_size: u32,
    pub count: c_int,
    /// x, y of each feature, in pixels.
    pub points: *const f32,
    /// HZ_DESCRIPTOR_FLOAT or HZ_DESCRIPTOR_BINARY.
    pub descriptor_type: c_int,
    /// Floats or bytes in one descriptor.
    pub descriptor_length: c_int,
    /// count packed rows. Floats are compared by direction and need no normalising, except under the DELF rule.
    pub descriptors: *const c_void,
    /// NULL, or for each feature any measure that is proportional to its size in pixels.
    pub scales: *const f32,
    /// NULL, or each feature's angle in radians from the x axis towards the y axis.
    pub angles: *const f32,
    /// NULL, or each feature's response or attention, which is kept and does not affect matching.
    pub strengths: *const f32,
    /// NULL, or a descriptor of the whole image, by whose cosine the shortlist is chosen.
    pub global: *const f32,
    pub global_length: c_int,
    /// The image's size; if both are 0, it is taken to end where the points do.
    pub width: c_int,
    pub height: c_int,
}

impl Growable for hz_arrays {
    const REQUIRED_BYTES: usize = std::mem::offset_of!(Self, scales);
}

impl hz_arrays {
    unsafe fn read<'a>(&self) -> Result<Arrays<'a>> {
        let count = arguments::count("count", self.count)?;
        let length = arguments::count("descriptor_length", self.descriptor_length)?;
        let (rows, values) = (self.descriptors, count.saturating_mul(length));
        let global_length = arguments::count("global_length", self.global_length)?;
        Arrays::check_limits(count, length, global_length)?;
        let size =
            [arguments::count("width", self.width)? as u32, arguments::count("height", self.height)? as u32];
        unsafe {
            let descriptors = match self.descriptor_type {
                HZ_DESCRIPTOR_FLOAT => Descriptors::Float {
                    values: slice("descriptors", rows.cast(), values)?,
                    dimensions: length,
                },
                HZ_DESCRIPTOR_BINARY => Descriptors::Binary {
                    bytes: slice("descriptors", rows.cast(), values)?,
                    row_bytes: length,
                },
                other => {
                    return Err(error!(
                        Argument,
                        "descriptor_type is {other}; it must be HZ_DESCRIPTOR_FLOAT or HZ_DESCRIPTOR_BINARY"
                    ));
                }
            };
            Ok(Arrays {
                points: slice("points", self.points.cast(), count)?,
                descriptors,
                scales: optional_slice("scales", self.scales, count)?,
                angles: optional_slice("angles", self.angles, count)?,
                strengths: optional_slice("strengths", self.strengths, count)?,
                global: slice("global", self.global, global_length)?,
                size: Some(size).filter(|&size| size != [0, 0]),
            })
        }
    }
}

/// A view into features, valid as long as they are. Start from HZ_FEATURES_INFO_INIT.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hz_features_info {
    pub struct_size: u32,
    pub count: c_int,
    /// x, y, scale and angle of each feature, in the caller's pixels and radians; 0 where not given.
    pub keypoints: *const f32,
    /// One for each feature; NULL if none were given.
    pub strengths: *const f32,
    /// One of HZ_DESCRIPTOR_*.
    pub descriptor_type: c_int,
    /// Elements in one descriptor.
    pub descriptor_length: c_int,
    pub descriptors: *const c_void,
    /// NULL if there is none.
    pub global: *const f32,
    pub global_length: c_int,
    /// x, y, width and height of the part of the upright image that the features cover.
    pub extent: [f32; 4],
    /// The hash of the codebook of built-in features; otherwise 0.
    pub codebook: u64,
    /// 1 for built-in features that were extracted under extract.upright.
    pub upright: c_int,
    /// How many of a network's patch tokens they carry.
    pub token_count: c_int,
}

impl Growable for hz_features_info {
    const REQUIRED_BYTES: usize = std::mem::offset_of!(Self, keypoints);
}

/// Builds features from a caller's own arrays. They work on any handle.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_features_create(arrays: *const hz_arrays, out: *mut *mut hz_features) -> c_int {
    boundary(|| unsafe {
        let arrays = hz_arrays::copied("arrays", arrays)?.read()?;
        let out = pointer("out", out)?;
        out.write(hz_features::give(Features::from_arrays(&arrays)?));
        Ok(())
    })
}

/// Loads features from the bytes of a features file.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_features_load(
    bytes: *const c_void,
    size: usize,
    out: *mut *mut hz_features,
) -> c_int {
    boundary(|| unsafe {
        let bytes = slice("bytes", bytes.cast(), size)?;
        let out = pointer("out", out)?;
        let _claim = crate::runtime::memory::claim(2 * bytes.len(), "the features")?;
        out.write(hz_features::give(Features::from_bytes(bytes)?));
        Ok(())
    })
}

/// Loads features from the bytes of a .delf or .delg_local file and, unless global_size is 0, a .delg_global file.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_delf_load(
    local: *const c_void,
    local_size: usize,
    global: *const c_void,
    global_size: usize,
    out: *mut *mut hz_features,
) -> c_int {
    boundary(|| unsafe {
        let local = slice("local", local.cast(), local_size)?;
        let global = slice("global", global.cast(), global_size)?;
        pointer("out", out)?.write(hz_features::give(Features::from_delf(local, global)?));
        Ok(())
    })
}

/// Writes a features file, whose path is then a valid entry. A failure leaves an older file as it was.
/// A path that ends in .delf or .delg_local gets DELF's format, with any global descriptor in a .delg_global beside it.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_features_save(features: *const hz_features, path: *const c_char) -> c_int {
    boundary(|| unsafe {
        let features = hz_features::open("features", features)?;
        engine::save(features, file_path("path", path)?)
    })
}

/// Writes the bytes of a features file to buffer, and their number to size. With a NULL buffer, only the number.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_features_serialize(
    features: *const hz_features,
    buffer: *mut c_void,
    capacity: usize,
    size: *mut usize,
) -> c_int {
    boundary(|| unsafe {
        let features = hz_features::open("features", features)?;
        let size = pointer("size", size)?;
        let _claim = crate::runtime::memory::claim_if_large(2 * features.bytes(), "the file")?;
        let bytes = features.to_bytes();
        if !buffer.is_null() {
            ensure!(
                capacity >= bytes.len(),
                Argument,
                "capacity is {capacity}, and the features take {} bytes",
                bytes.len()
            );
            buffer.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        size.write(bytes.len());
        Ok(())
    })
}

/// Fills info.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_features_inspect(
    features: *const hz_features,
    info: *mut hz_features_info,
) -> c_int {
    boundary(|| unsafe {
        let features = hz_features::open("features", features)?;
        let length = hz_features_info::shared_bytes("info", info)?;
        let dimensions = features.codes.dimensions() as c_int;
        let (descriptor_type, descriptor_length, descriptors, codebook) = match &features.family {
            Family::Sift { codebook, .. } => {
                (HZ_DESCRIPTOR_BUILTIN, dimensions, features.codes.padded().as_ptr().cast(), *codebook)
            }
            Family::Float(floats) => (HZ_DESCRIPTOR_FLOAT, dimensions, floats.values.as_ptr().cast(), 0),
            Family::Binary(bytes) => (HZ_DESCRIPTOR_BINARY, dimensions / 8, bytes.as_ptr().cast(), 0),
        };
        let or_null = |values: &[f32]| if values.is_empty() { null() } else { values.as_ptr() };
        let filled = hz_features_info {
            struct_size: length as u32,
            count: features.len() as c_int,
            keypoints: features.keypoints.as_ptr().cast(),
            strengths: or_null(&features.strengths),
            descriptor_type,
            descriptor_length,
            descriptors,
            global: or_null(&features.global),
            global_length: features.global.len() as c_int,
            extent: bytemuck::cast(features.extent),
            codebook,
            upright: features.is_upright.into(),
            token_count: features.token_count() as c_int,
        };
        info.cast::<u8>().copy_from_nonoverlapping((&raw const filled).cast(), length);
        Ok(())
    })
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_features_free(features: *mut hz_features) {
    unsafe { hz_features::free(features) }
}
