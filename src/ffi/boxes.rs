//! The receptive boxes of a map's cells, and the choice among them.

use libc::c_int;

use super::arguments::{self, array, fill, fill_optional, pointer, slice};
use super::error::boundary;
use super::receptive::hz_receptive_field;
use crate::error::{Result, ensure};
use crate::extract::ReceptiveField;
use crate::extract::dense::{MapLayout, centre, select, suppress};
use crate::features::check_finite;

/// Writes the box (x1, y1, x2, y2: its first and last pixels) and the centre (x, y) of each of height * width
/// cells, by rows, in pixels of the network's input. Either array may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_boxes_compute(
    field: *const hz_receptive_field,
    height: c_int,
    width: c_int,
    boxes: *mut f32,
    centres: *mut f32,
) -> c_int {
    boundary(|| unsafe {
        let hz_receptive_field { size, stride, padding, .. } = pointer("field", field)?.read();
        ensure!(
            size > 0 && stride > 0 && padding >= 0,
            Argument,
            "field is {size}, {stride}, {padding}; it must be positive"
        );
        let [size, stride, padding] = [size, stride, padding].map(i32::cast_unsigned);
        let (rows, columns) = (arguments::count("height", height)?, arguments::count("width", width)?);
        MapLayout { shape: [rows, columns, 1], strides: [0; 3] }.span()?;
        let all = || ReceptiveField { size, stride, padding, output_width: None }.boxes(rows, columns);
        fill_optional(boxes, all().flatten());
        fill_optional(centres, all().flat_map(centre));
        Ok(())
    })
}

unsafe fn finite<'a>(name: &str, start: *const f32, count: usize, length: usize) -> Result<&'a [f32]> {
    let values = unsafe { slice(name, start, count.saturating_mul(length)) }?;
    check_finite(name, values, length).map(|()| values)
}

unsafe fn give(chosen: Vec<usize>, indices: *mut c_int, kept: *mut c_int) -> Result<()> {
    let indices = array("indices", indices, chosen.len())?;
    let kept = pointer("kept", kept)?;
    unsafe {
        kept.write(chosen.len() as c_int);
        fill(indices, chosen.into_iter().map(|index| index as c_int));
    }
    Ok(())
}

/// Writes the indices of the highest scores from min_score up, at most max_count and the highest first, and
/// their number to kept. Ties go to the lower index.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_scores_select(
    scores: *const f32,
    count: c_int,
    min_score: f32,
    max_count: c_int,
    indices: *mut c_int,
    kept: *mut c_int,
) -> c_int {
    boundary(|| unsafe {
        ensure!(!min_score.is_nan(), Argument, "min_score is NaN");
        let mut chosen = select(finite("scores", scores, arguments::count("count", count)?, 1)?, min_score);
        chosen.truncate(arguments::count("max_count", max_count)?);
        give(chosen, indices, kept)
    })
}

/// As hz_scores_select, for the boxes (x1, y1, x2, y2) that overlap no kept one of a higher score by an
/// intersection over union above max_iou. 1 suppresses none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_boxes_suppress(
    boxes: *const f32,
    scores: *const f32,
    count: c_int,
    max_iou: f32,
    max_count: c_int,
    indices: *mut c_int,
    kept: *mut c_int,
) -> c_int {
    boundary(|| unsafe {
        ensure!((0.0..=1.0).contains(&max_iou), Argument, "max_iou is {max_iou}; it must be from 0 to 1");
        let count = arguments::count("count", count)?;
        let max_count = arguments::count("max_count", max_count)?;
        let boxes = finite("boxes", boxes, count, 4)?;
        let order = select(finite("scores", scores, count, 1)?, f32::MIN);
        give(suppress(boxes.as_chunks().0, order, max_iou, max_count), indices, kept)
    })
}
