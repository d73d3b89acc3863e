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

/// Gives an entry's built-in features with what your own network made of its image: the global descriptor of network, and its
/// float descriptors, if it has any, as patch tokens. network is from hz_maps_extract or hz_features_create, and spans the same
/// image at any size. The handle's own network does not run. Free the result with hz_features_free.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_features_attach(
    handle: *const c_void,
    entry: *const c_void,
    network: *const hz_features,
    out: *mut *mut hz_features,
) -> c_int {
    boundary(|| unsafe {
        let engine = engine(handle)?;
        let (network, out) = (hz_features::open("network", network)?, pointer("out", out)?);
        out.write(hz_features::give(engine.attach(&entry::entry(engine, "entry", entry)?, network)?));
        Ok(())
    })
}

/// hz_extract for count entries, which keeps the handle's threads busier. out receives count pointers.
#[cfg(not(smallest))]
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
