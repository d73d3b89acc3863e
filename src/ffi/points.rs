//! Robust fitting of a caller's own point pairs.

use libc::c_int;

use super::arguments::{self, fill_optional, pointer, slice};
use super::error::boundary;
use super::growable::Growable;
use crate::error::{Result, error};
use crate::geometry::{self, Model, RansacOptions};

pub const HZ_MODEL_HOMOGRAPHY: c_int = 0;
pub const HZ_MODEL_AFFINE: c_int = 1;
/// Rotation, uniform scale and shift.
pub const HZ_MODEL_SIMILARITY: c_int = 2;

/// Start from HZ_FIT_OPTIONS_INIT. A field that is 0 takes its default.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct hz_fit_options {
    pub struct_size: u32,
    /// One of HZ_MODEL_*.
    pub model: c_int,
    /// An inlier's reprojection error is below this. Default 3.
    pub threshold_px: f32,
    /// Default 10000.
    pub max_trials: c_int,
    /// Trials stop when a better model is at most 1 - confidence likely; 1 runs them all. Default 0.995.
    pub confidence: f64,
    pub seed: u64,
}

impl Growable for hz_fit_options {
    const REQUIRED_BYTES: usize = std::mem::offset_of!(Self, model);
}

impl hz_fit_options {
    fn read(&self) -> Result<RansacOptions> {
        fn or<T: Default + PartialEq>(value: T, default: T) -> T {
            if value == T::default() { default } else { value }
        }
        let model = match self.model {
            HZ_MODEL_HOMOGRAPHY => Model::Homography,
            HZ_MODEL_AFFINE => Model::Affine,
            HZ_MODEL_SIMILARITY => Model::Similarity,
            other => return Err(error!(Argument, "model is {other}; it must be one of HZ_MODEL_*")),
        };
        let defaults = RansacOptions::default();
        Ok(RansacOptions {
            model,
            threshold_px: or(self.threshold_px, defaults.threshold_px),
            confidence: or(self.confidence, defaults.confidence),
            max_trials: or(arguments::count("max_trials", self.max_trials)? as u32, defaults.max_trials),
            seed: self.seed,
        })
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct hz_fit {
    /// From source to target, by rows, its last element 1. All 0 if there is no model.
    pub transform: [f64; 9],
    /// 0 if there is no model: the points are degenerate, or none agrees with a sample but its own.
    pub inliers: c_int,
    pub trials: c_int,
}

/// Fits a transform to point pairs by RANSAC.
///
/// source and target each hold count points as x, y. options may be NULL. inlier_mask may be NULL;
/// otherwise it receives count bytes, 1 for an inlier and 0 for an outlier.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_points_fit(
    source: *const f32,
    target: *const f32,
    count: c_int,
    options: *const hz_fit_options,
    out: *mut hz_fit,
    inlier_mask: *mut u8,
) -> c_int {
    boundary(|| unsafe {
        let count = arguments::count("count", count)?;
        let out = pointer("out", out)?;
        let options = if options.is_null() {
            hz_fit_options::default()
        } else {
            hz_fit_options::copied("options", options)?
        };
        let source = slice("source", source.cast(), count)?;
        let target = slice("target", target.cast(), count)?;
        let fit = geometry::fit(source, target, &options.read()?)?;
        let transform = fit.transform.map(|transform| transform.rows()).unwrap_or_default();
        out.write(hz_fit { transform, inliers: fit.inliers.len() as c_int, trials: fit.trials as c_int });
        let mut inliers = fit.inliers.into_iter().peekable();
        fill_optional(inlier_mask, (0..count).map(|index| inliers.next_if_eq(&index).is_some().into()));
        Ok(())
    })
}
