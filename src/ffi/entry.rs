//! Entries: paths, images, features and bare frames.

use std::fmt::Display;
use std::mem::offset_of;

use libc::{c_int, c_void};

use super::arguments::{count, has_tag, pointer, slice};
use super::features::hz_features;
use super::growable::Growable;
use super::object::Object;
use super::paths::path_of;
use crate::engine::{Engine, Entry, FrameLayout};
use crate::error::{Result, ensure, error};
use crate::image::{Image, PixelFormat, Pixels, Region, Source};

/// Also spelt out in `HZ_IMAGE_INIT`, in cbindgen.toml.
const IMAGE_TAG: [u8; 8] = *b"\xFFHZIMAGE";
/// No operating system takes a longer path, so a buffer of pixels is not read further than this.
const MAX_PATH_BYTES: usize = 4096;

/// The bytes of an image file or a features file.
pub const HZ_FORMAT_ENCODED: c_int = 0;
pub const HZ_FORMAT_GRAY8: c_int = 1;
pub const HZ_FORMAT_BGR: c_int = 2;
pub const HZ_FORMAT_RGB: c_int = 3;
/// A is opacity, unless it is 0 in every pixel.
pub const HZ_FORMAT_BGRA: c_int = 4;
/// A is opacity, unless it is 0 in every pixel.
pub const HZ_FORMAT_RGBA: c_int = 5;
/// Two planes: Y, and interleaved U and V.
pub const HZ_FORMAT_NV12: c_int = 6;
/// Two planes: Y, and interleaved V and U.
pub const HZ_FORMAT_NV21: c_int = 7;
/// Three planes: Y, U and V.
pub const HZ_FORMAT_I420: c_int = 8;
pub const HZ_FORMAT_YUYV: c_int = 9;

/// An image in memory, read in place during the call. Start from HZ_IMAGE_INIT.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hz_image {
    pub tag: [u8; 8],
    pub struct_size: u32,
    /// One of HZ_FORMAT_*.
    pub format: c_int,
    /// For HZ_FORMAT_ENCODED: the bytes and their number.
    pub encoded: *const c_void,
    pub encoded_size: usize,
    /// For pixels: the size as stored, before any rotation.
    pub width: c_int,
    pub height: c_int,
    /// For a YUV frame of which you have the Y plane alone, point the others at it.
    pub planes: [*const c_void; 3],
    /// Bytes from one row of a plane to the next; 0 means packed rows.
    pub strides: [usize; 3],
    /// Clockwise quarter turns, 0 to 3, that make the image upright, after any EXIF orientation.
    pub quarter_turns: c_int,
    /// The part of the upright image to use; all 0 means the whole. Results stay in the whole image's pixels.
    pub region_x: c_int,
    pub region_y: c_int,
    pub region_width: c_int,
    pub region_height: c_int,
}

impl Growable for hz_image {
    const SIZE_OFFSET: usize = offset_of!(Self, struct_size);
    const REQUIRED_BYTES: usize = offset_of!(Self, quarter_turns);
}

impl hz_image {
    /// What `HZ_IMAGE_INIT` is in C.
    pub fn init() -> Self {
        // SAFETY: every field is a number or a raw pointer.
        Self { tag: IMAGE_TAG, struct_size: size_of::<Self>() as u32, ..unsafe { std::mem::zeroed() } }
    }

    unsafe fn read<'a>(&self) -> Result<Image<'a>> {
        let turns = self.quarter_turns;
        ensure!((0..4).contains(&turns), Argument, "quarter_turns is {turns}; it must be from 0 to 3");
        let region = Region {
            x: count("region_x", self.region_x)? as u32,
            y: count("region_y", self.region_y)? as u32,
            width: count("region_width", self.region_width)? as u32,
            height: count("region_height", self.region_height)? as u32,
        };
        let region = Some(region).filter(|&region| region != Region::default());
        Ok(Image { source: unsafe { self.source() }?, quarter_turns: turns as u8, region })
    }

    unsafe fn source<'a>(&self) -> Result<Source<'a>> {
        let format = match self.format {
            HZ_FORMAT_ENCODED => {
                pointer("encoded", self.encoded)
                    .map_err(|error| error.about("format is HZ_FORMAT_ENCODED"))?;
                return Ok(Source::Encoded(unsafe {
                    slice("encoded", self.encoded.cast(), self.encoded_size)
                }?));
            }
            HZ_FORMAT_GRAY8 => PixelFormat::Gray8,
            HZ_FORMAT_BGR => PixelFormat::Bgr,
            HZ_FORMAT_RGB => PixelFormat::Rgb,
            HZ_FORMAT_BGRA => PixelFormat::Bgra,
            HZ_FORMAT_RGBA => PixelFormat::Rgba,
            HZ_FORMAT_NV12 => PixelFormat::Nv12,
            HZ_FORMAT_NV21 => PixelFormat::Nv21,
            HZ_FORMAT_I420 => PixelFormat::I420,
            HZ_FORMAT_YUYV => PixelFormat::Yuyv,
            other => return Err(error!(Argument, "format is {other}; it must be one of HZ_FORMAT_*")),
        };
        let (width, height) = (count("width", self.width)?, count("height", self.height)?);
        for (plane, row) in format.row_bytes(width).into_iter().enumerate() {
            let stride = self.strides[plane];
            pointer(format_args!("planes[{plane}]"), self.planes[plane])?;
            ensure!(
                stride == 0 || stride >= row,
                Argument,
                "strides[{plane}] is {stride}, less than a row's {row} bytes"
            );
        }
        let layout = FrameLayout { width, height, format, stride: self.strides[0], chroma: true };
        let chroma = [1, 2].map(|plane| (self.planes[plane], self.strides[plane]));
        unsafe { pixels(self.planes[0], layout, (self.planes[1] != self.planes[0]).then_some(chroma)) }
    }
}

/// The start and stride of each plane after the first.
type Chroma = [(*const c_void, usize); 2];

unsafe fn pixels<'a>(
    start: *const c_void,
    layout: FrameLayout,
    chroma: Option<Chroma>,
) -> Result<Source<'a>> {
    let FrameLayout { width, height, format, stride, .. } = layout;
    let data = unsafe { slice("the pixels", start.cast(), format.span(width, height, stride)?) }?;
    let pixels = Pixels::new(format, width, height, stride, data)?;
    let Some(chroma) = chroma else { return Ok(Source::Pixels(pixels)) };
    let plane = |((start, stride), &row): ((*const c_void, usize), &usize)| {
        let span = PixelFormat::Gray8.span(row, height.div_ceil(2), stride)?;
        Ok((unsafe { slice("a chroma plane", start.cast(), span) }?, stride))
    };
    let planes =
        chroma.into_iter().zip(&format.row_bytes(width)[1..]).map(plane).collect::<Result<Vec<_>>>()?;
    pixels.with_chroma(&planes).map(Source::Pixels)
}

pub(super) unsafe fn entry<'a>(
    engine: &Engine,
    name: impl Display,
    entry: *const c_void,
) -> Result<Entry<'a>> {
    let start = pointer(&name, entry.cast::<u8>())?;
    let read = || unsafe {
        if has_tag(start, IMAGE_TAG) {
            hz_image::copied("hz_image", entry.cast())?.read().map(Entry::Image)
        } else if has_tag(start, hz_features::TAG) {
            Ok(Entry::Features(hz_features::open("features", entry.cast())?.clone()))
        } else if let Some(layout) = engine.config().frames {
            let chroma =
                layout.chroma_planes().map(|(offset, stride)| (entry.wrapping_byte_add(offset), stride));
            pixels(entry, layout, (layout.chroma || engine.config().profile.runs_network()).then_some(chroma))
                .map(|source| Entry::Image(source.into()))
        } else {
            path_entry(slice("the path", start.as_ptr(), libc::strnlen(entry.cast(), MAX_PATH_BYTES))?)
        }
    };
    read().map_err(|error| error.about(name))
}

/// Bytes that cannot be printed and name no file are most likely an image that was passed bare.
fn path_entry(bytes: &[u8]) -> Result<Entry<'_>> {
    let printable =
        str::from_utf8(bytes).is_ok_and(|text| !text.is_empty() && !text.contains(char::is_control));
    let path = path_of(bytes)?;
    ensure!(
        printable && bytes.len() < MAX_PATH_BYTES || path.exists(),
        Argument,
        "no file is named \"{}\"; pass encoded bytes or pixels in an hz_image that starts from HZ_IMAGE_INIT",
        bytes[..bytes.len().min(200)].escape_ascii()
    );
    Ok(Entry::Path(path))
}

/// The entries of an array that errors call `name`.
pub(super) unsafe fn entries<'a>(
    engine: &Engine,
    name: &str,
    array: &[*const c_void],
) -> Result<Vec<Entry<'a>>> {
    let read = |(index, &start)| unsafe { entry(engine, format_args!("{name}[{index}]"), start) };
    let _claim = crate::runtime::memory::claim_if_large(2 * array.len() * size_of::<Entry>(), "the entries")?;
    array.iter().enumerate().map(read).collect()
}
