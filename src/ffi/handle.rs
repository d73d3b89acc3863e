//! Handles.

use std::ffi::CString;
use std::sync::Arc;

use libc::{c_char, c_int, c_void};

use super::arguments::{pointer, text};
use super::error::boundary;
use super::object::Object;
use crate::engine::{Config, Engine, Overrides};
use crate::error::{Result, error};

pub(super) struct Handle {
    engine: Arc<Engine>,
    config: CString,
    simd: CString,
}

impl Object for Handle {
    const TAG: [u8; 8] = *b"\xFFHZHANDL";
    const NAME: &str = "one that hz_create gave";
    type Value = Self;
}

impl Handle {
    pub(super) fn of(engine: Arc<Engine>) -> Result<*mut c_void> {
        let [config, simd] =
            [&engine.config().to_toml()?, engine.simd()].map(|text| CString::new(text).unwrap_or_default());
        Ok(Self::give(Self { engine, config, simd }).cast())
    }
}

/// The keys that a configuration sets, which may be NULL.
pub(super) unsafe fn overrides(config_toml: *const c_char) -> Result<Overrides> {
    let toml = if config_toml.is_null() { c"" } else { unsafe { text("config_toml", config_toml) }? };
    Config::overrides_in(toml.to_str().map_err(|cause| error!(Config, "config_toml is not UTF-8: {cause}"))?)
}

unsafe fn open<'a>(handle: *const c_void) -> Result<&'a Handle> {
    unsafe { Handle::open("the handle", handle.cast()) }
}

pub(super) unsafe fn engine<'a>(handle: *const c_void) -> Result<&'a Engine> {
    Ok(&unsafe { open(handle) }?.engine)
}

/// The library's version, as "major.minor.patch".
#[unsafe(no_mangle)]
pub extern "C" fn hz_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Makes a handle from a configuration in TOML; NULL or "" gives the defaults.
/// Any number of threads may share it.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_create(config_toml: *const c_char, pHandle: *mut *mut c_void) -> c_int {
    boundary(|| unsafe {
        let out = pointer("pHandle", pHandle)?;
        out.write(Handle::of(Engine::new(Config::with(overrides(config_toml)?)?)?.into())?);
        Ok(())
    })
}

/// Frees a handle that no call is using. NULL is ignored. Features and pairs outlive it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_destroy(pHandle: *mut c_void) {
    unsafe { Handle::free(pHandle.cast()) }
}

/// Gives the effective configuration: TOML with every key, valid as long as the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_config_get(handle: *const c_void, toml: *mut *const c_char) -> c_int {
    boundary(|| unsafe {
        pointer("toml", toml)?.write(open(handle)?.config.as_ptr());
        Ok(())
    })
}

/// Gives the instruction set in use, valid as long as the handle: "avx512", "avx2", "neon-dot" or "portable".
/// The environment variable HZ_SIMD, read by hz_create, forces one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_simd_get(handle: *const c_void, name: *mut *const c_char) -> c_int {
    boundary(|| unsafe {
        pointer("name", name)?.write(open(handle)?.simd.as_ptr());
        Ok(())
    })
}

/// Gives the seconds that the handle's re-rank calls have spent on shortlists and on verification.
/// Queries that ran side by side each count in full.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_time_get(
    handle: *const c_void,
    shortlist: *mut f64,
    verification: *mut f64,
) -> c_int {
    boundary(|| unsafe {
        let outputs = [pointer("shortlist", shortlist)?, pointer("verification", verification)?];
        for (output, time) in outputs.into_iter().zip(engine(handle)?.time_spent()) {
            output.write(time.as_secs_f64());
        }
        Ok(())
    })
}

/// Gives the seconds that the handle has spent inside its network. Images that ran side by side each count in full.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_network_time_get(handle: *const c_void, seconds: *mut f64) -> c_int {
    boundary(|| unsafe {
        pointer("seconds", seconds)?.write(engine(handle)?.time_in_network().as_secs_f64());
        Ok(())
    })
}
