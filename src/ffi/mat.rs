//! OpenCV's `Mat` as an image, for Rust callers. It stands here because it reads foreign memory.

use opencv::core::{CV_8UC1, CV_8UC3, CV_8UC4, MatTraitConst, MatTraitConstManual};

use crate::error::{Result, ensure, error};
use crate::image::{Image, PixelFormat, Pixels, Source};

impl<'a> Image<'a> {
    /// Grey, BGR or BGRA pixels of 8 bits, read in place. The rows may have gaps, as those of a region do.
    pub fn of_mat(mat: &'a impl MatTraitConst) -> Result<Self> {
        ensure!(!mat.empty() && mat.dims() == 2, Argument, "the Mat is empty, or has more than two axes");
        let format = match mat.typ() {
            CV_8UC1 => PixelFormat::Gray8,
            CV_8UC3 => PixelFormat::Bgr,
            CV_8UC4 => PixelFormat::Bgra,
            other => {
                return Err(error!(
                    Argument,
                    "the Mat has the type {other}; it must be CV_8UC1, CV_8UC3 or CV_8UC4"
                ));
            }
        };
        let width = mat.cols() as usize;
        let height = mat.rows() as usize;
        let stride = mat.mat_step()[0];
        // SAFETY: a Mat owns or borrows the bytes from its first pixel to its last, for as long as it is borrowed.
        let data = unsafe { std::slice::from_raw_parts(mat.data(), format.span(width, height, stride)?) };
        Pixels::new(format, width, height, stride, data).map(|pixels| Source::Pixels(pixels).into())
    }
}
