//! Checks and conversions of the pointers and counts that every call takes.

use std::ffi::CStr;
use std::fmt::Display;
use std::ptr::NonNull;

use libc::{c_char, c_int};
use ndarray::ArrayView2;

use crate::error::{Result, ensure, error};

pub(super) fn pointer<T>(name: impl Display, pointer: *const T) -> Result<NonNull<T>> {
    ensure!(pointer.is_aligned(), Argument, "{name} is not aligned for its type");
    NonNull::new(pointer.cast_mut()).ok_or_else(|| error!(Argument, "{name} is NULL"))
}

pub(super) fn count(name: &str, count: c_int) -> Result<usize> {
    usize::try_from(count).map_err(|_| error!(Argument, "{name} is {count}; it must not be negative"))
}

/// The start of an array, which may be NULL if it is empty.
pub(super) fn array<T>(name: impl Display, start: *const T, length: usize) -> Result<NonNull<T>> {
    ensure!(length <= isize::MAX as usize / size_of::<T>(), Limit, "{name} cannot have {length} elements");
    if length == 0 { Ok(NonNull::dangling()) } else { pointer(name, start) }
}

pub(super) unsafe fn slice<'a, T>(name: impl Display, start: *const T, length: usize) -> Result<&'a [T]> {
    Ok(unsafe { std::slice::from_raw_parts(array(name, start, length)?.as_ptr(), length) })
}

pub(super) unsafe fn optional_slice<'a, T>(
    name: &str,
    start: *const T,
    length: usize,
) -> Result<Option<&'a [T]>> {
    (!start.is_null()).then(|| unsafe { slice(name, start, length) }).transpose()
}

/// Writes values to an array that [`array`] has checked.
pub(super) unsafe fn fill<T>(start: NonNull<T>, values: impl IntoIterator<Item = T>) {
    for (index, value) in values.into_iter().enumerate() {
        unsafe { start.add(index).write_unaligned(value) };
    }
}

/// Writes values to an array, unless it is NULL.
pub(super) unsafe fn fill_optional<T>(start: *mut T, values: impl IntoIterator<Item = T>) {
    if let Some(start) = NonNull::new(start) {
        unsafe { fill(start, values) }
    }
}

/// A caller's packed rows.
pub(super) unsafe fn rows<'a>(
    name: &str,
    start: *const f32,
    rows: c_int,
    dimensions: c_int,
) -> Result<ArrayView2<'a, f32>> {
    let shape = (count(&format!("the count of {name}"), rows)?, count("dimensions", dimensions)?);
    let values = unsafe { slice(name, start, shape.0.saturating_mul(shape.1)) }?;
    Ok(ArrayView2::from_shape(shape, values).expect("the length is the product"))
}

/// Whether `start` begins with `tag`, reading no further than the first difference.
pub(super) unsafe fn has_tag(start: NonNull<u8>, tag: [u8; 8]) -> bool {
    tag.into_iter().enumerate().all(|(index, byte)| unsafe { start.add(index).read_volatile() } == byte)
}

pub(super) unsafe fn text<'a>(name: &str, text: *const c_char) -> Result<&'a CStr> {
    Ok(unsafe { CStr::from_ptr(pointer(name, text)?.as_ptr()) })
}
