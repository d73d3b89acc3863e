//! Rust values behind the opaque pointers that callers hold.

use super::arguments::{has_tag, pointer};
use super::error::boundary;
use crate::error::{Result, ensure};

#[repr(C)]
struct Tagged<T> {
    tag: [u8; 8],
    value: T,
}

/// An opaque C type. Its memory begins with a tag, which catches a pointer to anything else.
pub(super) trait Object: Sized {
    const TAG: [u8; 8];
    /// What messages call one.
    const NAME: &str;
    type Value;

    fn give(value: impl Into<Self::Value>) -> *mut Self {
        Box::into_raw(Box::new(Tagged { tag: Self::TAG, value: value.into() })).cast()
    }

    unsafe fn open<'a>(name: &str, object: *const Self) -> Result<&'a Self::Value> {
        let start = pointer(name, object.cast::<u8>())?;
        ensure!(unsafe { has_tag(start, Self::TAG) }, Argument, "{name} is not {}", Self::NAME);
        Ok(&unsafe { start.cast::<Tagged<Self::Value>>().as_ref() }.value)
    }

    unsafe fn optional<'a>(name: &str, object: *const Self) -> Result<Option<&'a Self::Value>> {
        (!object.is_null()).then(|| unsafe { Self::open(name, object) }).transpose()
    }

    /// NULL is ignored.
    unsafe fn free(object: *mut Self) {
        boundary(|| unsafe {
            if Self::optional("the argument", object)?.is_some() {
                drop(Box::from_raw(object.cast::<Tagged<Self::Value>>()));
            }
            Ok(())
        });
    }
}
