//! The strings and bytes that a result points to, which last as long as it does.

use std::ptr::null;

use libc::{c_char, c_void};

use crate::gallery::Item;

/// A caller's own bytes, which a gallery keeps with an entry. Those that the library gives are followed by a NUL.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hz_data {
    /// NULL for none.
    pub bytes: *const c_void,
    pub size: usize,
}

#[derive(Default)]
pub(super) struct Kept(Vec<Box<[u8]>>);

impl Kept {
    /// A copy that ends in a NUL. It outlives an export that the bytes may lie in.
    fn copy(&mut self, bytes: &[u8]) -> *const c_char {
        self.0.push([bytes, &[0]].concat().into());
        self.0[self.0.len() - 1].as_ptr().cast()
    }

    /// The id, and the label or NULL.
    pub fn item(&mut self, item: &Item) -> [*const c_char; 2] {
        [self.copy(&item.id), item.label.as_ref().map_or(null(), |label| self.copy(label))]
    }

    pub fn data(&mut self, data: &[u8]) -> hz_data {
        hz_data {
            bytes: if data.is_empty() { null() } else { self.copy(data).cast::<c_void>() },
            size: data.len(),
        }
    }
}
