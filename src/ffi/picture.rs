//! The picture of a pair.

use libc::{c_int, c_void};

use super::arguments::pointer;
use super::entry::entry;
use super::error::boundary;
use super::handle::engine;
use crate::engine::{Engine, Entry};
use crate::error::Result;

/// What hz_pair_draw drew. The library owns it.
#[repr(C)]
pub struct hz_picture {
    pub width: c_int,
    pub height: c_int,
    /// Packed rows of red, green and blue bytes.
    pub rgb: *const u8,
    /// The same as the bytes of a PNG file.
    pub png: *const u8,
    pub png_size: usize,
}

#[repr(C)]
struct OwnedPicture {
    picture: hz_picture,
    buffers: [Vec<u8>; 2],
}

/// The width and height, the pixels and the PNG file.
type Drawn = ((u32, u32), [Vec<u8>; 2]);

#[cfg(feature = "codecs")]
fn draw(engine: &Engine, query: &Entry, gallery: &Entry) -> Result<Drawn> {
    let picture = engine.draw_pair(query, gallery, &engine.verify_pair(query, gallery)?)?;
    let png = crate::draw::to_png(&picture)?;
    Ok((picture.dimensions(), [picture.into_raw(), png]))
}

#[cfg(not(feature = "codecs"))]
fn draw(_: &Engine, _: &Entry, _: &Entry) -> Result<Drawn> {
    Err(crate::error::error!(Config, "this build draws no pictures"))
}

/// Draws two entries side by side, with their inliers and the outline of each in the other. An entry
/// without pixels shows its keypoints. Free the result with hz_picture_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_pair_draw(
    handle: *const c_void,
    query: *const c_void,
    gallery: *const c_void,
    out: *mut *mut hz_picture,
) -> c_int {
    boundary(|| unsafe {
        let engine = engine(handle)?;
        let out = pointer("out", out)?;
        let ((width, height), buffers) =
            draw(engine, &entry(engine, "query", query)?, &entry(engine, "gallery", gallery)?)?;
        let [rgb, png] = buffers.each_ref().map(|buffer| buffer.as_ptr());
        let png_size = buffers[1].len();
        let picture = hz_picture { width: width as c_int, height: height as c_int, rgb, png, png_size };
        out.write(Box::into_raw(Box::new(OwnedPicture { picture, buffers })).cast());
        Ok(())
    })
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_picture_free(picture: *mut hz_picture) {
    if !picture.is_null() {
        drop(unsafe { Box::from_raw(picture.cast::<OwnedPicture>()) });
    }
}
