//! From entries to their features.

use libc::{c_int, c_void};

use super::arguments::{self, array, fill, pointer, slice};
use super::entry::{self, entries};
use super::error::boundary;
use super::features::hz_features;
use super::handle::engine;
use super::object::Object;
use crate::image::Role;

/// Extracts the features of an entry, or loads them if it is a features file. Free them with hz_features_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_extract(
    pHandle: *const c_void,
    entry: *const c_void,
    out: *mut *mut hz_features,
) -> c_int {
    boundary(|| unsafe {
        let engine = engine(pHandle)?;
        let out = pointer("out", out)?;
        out.write(hz_features::give(engine.extract(&entry::entry(engine, "entry", entry)?)?));
        Ok(())
    })
}

/// hz_extract for count entries, which keeps the handle's threads busier. out receives count pointers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_batch_extract(
    handle: *const c_void,
    batch: *const *const c_void,
    count: c_int,
    out: *mut *mut hz_features,
) -> c_int {
    boundary(|| unsafe {
        let engine = engine(handle)?;
        let count = arguments::count("count", count)?;
        let batch = entries(engine, "batch", slice("batch", batch, count)?)?;
        let out = array("out", out, count)?;
        fill(out, engine.extract_all(&batch, Role::Gallery, || {})?.into_iter().map(hz_features::give));
        Ok(())
    })
}
