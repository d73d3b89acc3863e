//! Structs that carry their own size, so that they can gain fields without breaking the callers of an older header.

use std::mem::MaybeUninit;

use super::arguments::pointer;
use crate::error::{Result, ensure};

/// A struct whose fields are all numbers or pointers, and each of whose later fields has 0 as its default.
pub(super) trait Growable: Copy {
    /// The offset of `struct_size`.
    const SIZE_OFFSET: usize = 0;
    /// The bytes that have no default. It never rises above the size in a released header.
    const REQUIRED_BYTES: usize;

    /// How many bytes the caller's struct and ours have in common.
    unsafe fn shared_bytes(name: &str, start: *const Self) -> Result<usize> {
        let given =
            unsafe { pointer(name, start)?.byte_add(Self::SIZE_OFFSET).cast::<u32>().read() } as usize;
        let ours = size_of::<Self>();
        ensure!(
            given >= Self::REQUIRED_BYTES && given.is_multiple_of(align_of::<Self>()),
            Argument,
            "{name}.struct_size is {given}; it must be the struct's size, {ours}"
        );
        Ok(given.min(ours))
    }

    /// A copy of the caller's struct, with 0 in the fields that it lacks.
    unsafe fn copied(name: &str, start: *const Self) -> Result<Self> {
        let mut copy = MaybeUninit::<Self>::zeroed();
        unsafe {
            copy.as_mut_ptr()
                .cast::<u8>()
                .copy_from_nonoverlapping(start.cast(), Self::shared_bytes(name, start)?);
            Ok(copy.assume_init())
        }
    }
}
