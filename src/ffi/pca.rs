//! PCA and whitening, and the codebook file that holds them.

use std::ptr::{NonNull, null_mut};

use libc::{c_char, c_int};
use ndarray::ArrayView2;

use super::arguments::{self, array, fill, pointer, slice};
use super::error::boundary;
use super::object::Object;
use super::paths::file_path;
use crate::engine::{FileKind, NewFile, import_pca};
use crate::error::{Result, ensure};
use crate::features::check_finite;
use crate::index::{Pca, PcaOptions, Whitening};
use crate::runtime::files::load;

/// The map from x to matrix * (x - mean). It never changes, so threads may share it.
pub struct hz_pca {
    _opaque: (),
}

impl Object for hz_pca {
    const TAG: [u8; 8] = *b"\xFFHZPCAMP";
    const NAME: &str = "an hz_pca";
    type Value = Pca;
}

/// A view into a PCA, valid as long as it is.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct hz_pca_info {
    pub inputs: c_int,
    pub outputs: c_int,
    pub mean: *const f32,
    /// A row for each output, with any whitening folded in.
    pub matrix: *const f32,
}

/// A caller's rows, which the call will copy.
unsafe fn finite_rows<'a>(start: *const f32, count: c_int, length: c_int) -> Result<ArrayView2<'a, f32>> {
    let rows = unsafe { arguments::rows("rows", start, count, length) }?;
    check_finite("rows", rows.as_slice().unwrap_or_default(), rows.ncols())?;
    crate::runtime::memory::check(4 * rows.len(), "a copy of the rows")?;
    Ok(rows)
}

/// Makes a PCA of a mean of inputs values and a matrix of outputs packed rows. Free it with hz_pca_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_pca_create(
    mean: *const f32,
    rows: *const f32,
    inputs: c_int,
    outputs: c_int,
    out: *mut *mut hz_pca,
) -> c_int {
    boundary(|| unsafe {
        let mean = slice("mean", mean, arguments::count("inputs", inputs)?)?;
        pointer("out", out)?.write(hz_pca::give(Pca::new(
            mean.to_vec().into(),
            finite_rows(rows, outputs, inputs)?.to_owned(),
        )?));
        Ok(())
    })
}

/// Fits a PCA to count packed rows of inputs values. Free it with hz_pca_free.
///
/// Each of the outputs components is divided by (its variance + shrinkage * their mean variance) ^ whitening,
/// so whitening is 0 for plain PCA and 0.5 to whiten. Components that the rows do not span are 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_pca_fit(
    rows: *const f32,
    count: c_int,
    inputs: c_int,
    outputs: c_int,
    whitening: f64,
    shrinkage: f64,
    out: *mut *mut hz_pca,
) -> c_int {
    boundary(|| unsafe {
        let rows = finite_rows(rows, count, inputs)?;
        let out = pointer("out", out)?;
        let options = PcaOptions { dimensions: arguments::count("outputs", outputs)?, whitening, shrinkage };
        out.write(hz_pca::give(Pca::fit(rows, options)?));
        Ok(())
    })
}

/// Reads DELF's .datum files. With NULL for variances_path nothing is whitened; with 0 for outputs, every
/// row of the projection is kept. Free it with hz_pca_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_pca_import(
    mean_path: *const c_char,
    projection_path: *const c_char,
    variances_path: *const c_char,
    outputs: c_int,
    out: *mut *mut hz_pca,
) -> c_int {
    boundary(|| unsafe {
        let mean = file_path("mean_path", mean_path)?;
        let projection = file_path("projection_path", projection_path)?;
        let variances =
            (!variances_path.is_null()).then(|| file_path("variances_path", variances_path)).transpose()?;
        let outputs = Some(arguments::count("outputs", outputs)?).filter(|&outputs| outputs > 0);
        pointer("out", out)?.write(hz_pca::give(import_pca(mean, projection, variances, outputs)?));
        Ok(())
    })
}

/// Projects count packed rows into count rows of the PCA's outputs. Unless normalize is 0, each is scaled to
/// length 1 before and after, as DELF and a handle do it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_pca_apply(
    pca: *const hz_pca,
    rows: *const f32,
    count: c_int,
    normalize: c_int,
    projected: *mut f32,
) -> c_int {
    boundary(|| unsafe {
        let pca = hz_pca::open("pca", pca)?;
        let values = pca.apply(finite_rows(rows, count, pca.mean().len() as c_int)?, normalize != 0)?;
        fill(array("projected", projected, values.len())?, values.into_raw_vec_and_offset().0);
        Ok(())
    })
}

/// Fills info.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_pca_inspect(pca: *const hz_pca, info: *mut hz_pca_info) -> c_int {
    boundary(|| unsafe {
        let pca = hz_pca::open("pca", pca)?;
        let [outputs, inputs] = <[usize; 2]>::from(pca.matrix().dim()).map(|count| count as c_int);
        pointer("info", info)?.write(hz_pca_info {
            inputs,
            outputs,
            mean: pca.mean().as_ptr(),
            matrix: pca.matrix().as_ptr(),
        });
        Ok(())
    })
}

/// Writes a file for the configuration's `codebook`, with a PCA for local descriptors, one for the global
/// descriptor, or both. A failure leaves an older file as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_pca_save(
    local: *const hz_pca,
    global: *const hz_pca,
    path: *const c_char,
) -> c_int {
    boundary(|| unsafe {
        let local = hz_pca::optional("local", local)?.cloned();
        let global = hz_pca::optional("global", global)?.cloned();
        ensure!(local.is_some() || global.is_some(), Argument, "local and global are both NULL");
        NewFile::new(file_path("path", path)?, FileKind::Codebook)?
            .commit(&Whitening { local, global, network: None }.to_bytes())
    })
}

/// Reads such a file. local and global may be NULL, and receive NULL for a PCA that the file lacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_pca_load(
    path: *const c_char,
    local: *mut *mut hz_pca,
    global: *mut *mut hz_pca,
) -> c_int {
    boundary(|| unsafe {
        let read = load("path", file_path("path", path)?, Whitening::from_bytes)?;
        for (out, pca) in [(local, read.local), (global, read.global)] {
            if let Some(out) = NonNull::new(out) {
                out.write_unaligned(pca.map_or(null_mut(), hz_pca::give));
            }
        }
        Ok(())
    })
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_pca_free(pca: *mut hz_pca) {
    unsafe { hz_pca::free(pca) }
}
