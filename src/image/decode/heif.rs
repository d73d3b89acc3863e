//! HEIC and AVIF, by the system's libheif, which is loaded when the first such file is met.
//!
//! The declarations are those of `libheif/heif.h`, and have not changed since version 1.3.

use std::ffi::{CStr, OsString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libloading::Library;

use super::super::orient::Orientation;
use super::super::pixels::{PixelFormat, check_size};
use super::Decoded;
use crate::error::{Result, ensure, error};
use crate::runtime::memory;

const LIBRARY: &str = if cfg!(windows) {
    "heif.dll"
} else if cfg!(target_vendor = "apple") {
    "libheif.1.dylib"
} else {
    "libheif.so.1"
};
const COLOURSPACE_RGB: c_int = 1;
const CHROMA_RGB: c_int = 10;
const CHROMA_RGBA: c_int = 11;
const CHANNEL_INTERLEAVED: c_int = 10;
const ERROR_MEMORY: c_int = 6;
const SUBERROR_UNSUPPORTED_CODEC: c_int = 3000;
const ERROR_PLUGIN_LOADING: c_int = 11;
/// libheif holds the codec's frame, its colours as planes and as pixels, and a turned copy.
const SCRATCH_BYTES_PER_PIXEL: usize = 16;

#[repr(C)]
struct Status {
    code: c_int,
    subcode: c_int,
    message: *const c_char,
}

type Object = *mut c_void;
type Release = unsafe extern "C" fn(Object);

/// Declares each function once, for its field and for its look-up.
macro_rules! functions {
    ($($name:ident: $type:ty,)*) => {
        struct Heif {
            $($name: $type,)*
            _library: Library,
        }

        impl Heif {
            unsafe fn of(library: Library) -> Result<Self, libloading::Error> {
                Ok(Self { $($name: *unsafe { library.get(stringify!($name)) }?,)* _library: library })
            }
        }
    };
}

functions! {
    heif_context_alloc: unsafe extern "C" fn() -> Object,
    heif_context_free: Release,
    heif_context_read_from_memory_without_copy: unsafe extern "C" fn(Object, *const u8, usize, *const c_void) -> Status,
    heif_context_get_primary_image_handle: unsafe extern "C" fn(Object, *mut Object) -> Status,
    heif_image_handle_release: Release,
    heif_image_handle_get_width: unsafe extern "C" fn(Object) -> c_int,
    heif_image_handle_get_height: unsafe extern "C" fn(Object) -> c_int,
    heif_image_handle_has_alpha_channel: unsafe extern "C" fn(Object) -> c_int,
    heif_decode_image: unsafe extern "C" fn(Object, *mut Object, c_int, c_int, *const c_void) -> Status,
    heif_image_release: Release,
    heif_image_get_width: unsafe extern "C" fn(Object, c_int) -> c_int,
    heif_image_get_height: unsafe extern "C" fn(Object, c_int) -> c_int,
    heif_image_get_bits_per_pixel: unsafe extern "C" fn(Object, c_int) -> c_int,
    heif_image_get_plane_readonly: unsafe extern "C" fn(Object, c_int, *mut c_int) -> *const u8,
}

impl Heif {
    /// `HZ_LIBHEIF` names the library where the system would not find it.
    fn get() -> Result<&'static Self, &'static libloading::Error> {
        static LOADED: OnceLock<Result<Heif, libloading::Error>> = OnceLock::new();
        // SAFETY: the types are those of the header, and the library is never unloaded.
        let load = || unsafe {
            let library = Library::new(std::env::var_os("HZ_LIBHEIF").unwrap_or(OsString::from(LIBRARY)))?;
            // From version 1.13 on, this loads the codecs' plug-ins.
            if let Ok(init) = library.get::<unsafe extern "C" fn(*const c_void) -> Status>("heif_init") {
                init(null());
            }
            Self::of(library)
        };
        LOADED.get_or_init(load).as_ref()
    }
}

/// An object of libheif's, which is released with this.
struct Owned(Object, Release);

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: libheif gave the object, and this is the function that it names for releasing it.
            unsafe { self.1(self.0) }
        }
    }
}

impl Status {
    fn check(self, name: &str) -> Result<()> {
        if self.code == 0 {
            return Ok(());
        }
        // SAFETY: the message is never NULL, and lives as long as the context.
        let message = unsafe { CStr::from_ptr(self.message) }.to_string_lossy();
        ensure!(
            self.code != ERROR_MEMORY,
            Limit,
            "there is not enough memory for decoding {name}: {message}"
        );
        ensure!(
            self.subcode != SUBERROR_UNSUPPORTED_CODEC && self.code != ERROR_PLUGIN_LOADING,
            Format,
            "this libheif has no decoder for {name} ({message}); install libheif-plugin-libde265 for HEIC, or \
             libheif-plugin-dav1d for AVIF"
        );
        Err(super::corrupt(name, message))
    }
}

/// The primary image. libheif applies the file's rotation, mirroring and crop, which overrule any EXIF orientation.
pub(super) fn decode(bytes: &[u8], name: &str) -> Result<Decoded> {
    let heif = Heif::get().map_err(|cause| {
        error!(
            Format,
            "{name} needs libheif, which cannot be loaded ({cause}); install the package libheif1 or libheif"
        )
    })?;
    // SAFETY: `bytes` outlive the context, each object outlives those made from it, and a row is read only as far
    // as the plane's width, depth and stride say that it goes.
    unsafe {
        let context = Owned((heif.heif_context_alloc)(), heif.heif_context_free);
        ensure!(!context.0.is_null(), Limit, "there is not enough memory for decoding {name}");
        (heif.heif_context_read_from_memory_without_copy)(context.0, bytes.as_ptr(), bytes.len(), null())
            .check(name)?;
        let mut handle = Owned(null_mut(), heif.heif_image_handle_release);
        (heif.heif_context_get_primary_image_handle)(context.0, &raw mut handle.0).check(name)?;
        let [width, height] = [heif.heif_image_handle_get_width, heif.heif_image_handle_get_height]
            .map(|side| side(handle.0).max(0) as usize);
        check_size(width, height)?;
        let (chroma, format) = match (heif.heif_image_handle_has_alpha_channel)(handle.0) {
            0 => (CHROMA_RGB, PixelFormat::Rgb),
            _ => (CHROMA_RGBA, PixelFormat::Rgba),
        };
        let scratch = memory::claim(SCRATCH_BYTES_PER_PIXEL * width * height, "decoding")?;
        let mut image = Owned(null_mut(), heif.heif_image_release);
        (heif.heif_decode_image)(handle.0, &raw mut image.0, COLOURSPACE_RGB, chroma, null()).check(name)?;
        drop(scratch);

        let [width, height, bits] =
            [heif.heif_image_get_width, heif.heif_image_get_height, heif.heif_image_get_bits_per_pixel]
                .map(|measure| measure(image.0, CHANNEL_INTERLEAVED).max(0) as usize);
        let mut stride = 0;
        let plane = (heif.heif_image_get_plane_readonly)(image.0, CHANNEL_INTERLEAVED, &raw mut stride);
        let row_bytes = width * format.pixel_bytes();
        let stride = stride.max(0) as usize;
        if plane.is_null() || bits != 8 * format.pixel_bytes() || stride < row_bytes {
            return Err(super::corrupt(name, "libheif gave no pixels of 8 bits"));
        }
        let mut data = memory::with_capacity(row_bytes * height, "the pixels")?;
        for row in 0..height {
            data.extend_from_slice(std::slice::from_raw_parts(plane.add(row * stride), row_bytes));
        }
        Ok(Decoded { data, format, size: [width, height], shrink: 1, orientation: Orientation::default() })
    }
}
