//! Recognising and cleaning by a gallery's labels, and voting on a caller's own neighbours.

use libc::{c_int, c_void};
use ndarray::Array2;

use super::matrix::hz_matrix;
use crate::error::{Result, ensure};
use crate::ffi::arguments::{self, array, fill, fill_optional, optional_slice, pointer, slice};
use crate::ffi::entry::entries;
use crate::ffi::error::boundary;
use crate::ffi::gallery::{hz_gallery, open};
use crate::ffi::handle::engine;
use crate::ffi::hits::hz_hits;
use crate::toolbox::{Assessment, Vote, credibility, tally};

/// Gives a row for each query with one hit: the best verified entry with the label that [vote] chooses. For an unknown
/// query its id is NULL, and if all are unknown, the rows are empty. Free them with hz_hits_free.
///
/// confidences and credibilities may be NULL; otherwise each receives a value from 0 to 1 for each query.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_recognize(
    gallery: *const hz_gallery,
    queries: *const *const c_void,
    query_count: c_int,
    confidences: *mut f32,
    credibilities: *mut f32,
    out: *mut *mut hz_hits,
) -> c_int {
    boundary(|| unsafe {
        let gallery = open(gallery)?;
        let out = pointer("out", out)?;
        let queries = slice("queries", queries, arguments::count("query_count", query_count)?)?;
        let answers = gallery.recognise(&entries(gallery.engine(), "query", queries)?)?;
        let rows = answers.iter().map(|answer| answer.iter().map(|answer| answer.found.clone()).collect());
        out.write(hz_hits::of(rows.collect())?);
        fill_optional(
            confidences,
            answers.iter().map(|answer| answer.as_ref().map_or(0.0, |answer| answer.confidence)),
        );
        fill_optional(
            credibilities,
            answers.iter().map(|answer| answer.as_ref().map_or(0.0, |answer| answer.credibility)),
        );
        Ok(())
    })
}

/// Gives the entries as hz_gallery_list does, and for each a row of 6 values: 1 if it is outside the main component of
/// its label, else 0; the place in that list of a copy of it under another label, or -1; x1, y1, x2, y2 of its
/// object, or NaN. It changes nothing. Free them with hz_hits_free and hz_matrix_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_assess(
    gallery: *const hz_gallery,
    list: *mut *mut hz_hits,
    out: *mut *mut hz_matrix,
) -> c_int {
    boundary(|| unsafe {
        let (list, out) = (pointer("list", list)?, pointer("out", out)?);
        let (items, found): (_, Vec<_>) = open(gallery)?.assess(|| {})?.into_iter().unzip();
        let row = |Assessment { is_outlier, duplicates, object }: Assessment| {
            let [x1, y1, x2, y2] = object.unwrap_or([f32::NAN; 4]);
            [is_outlier.into(), duplicates.first().map_or(-1.0, |&place| place as f32), x1, y1, x2, y2]
        };
        list.write(hz_hits::of_items(items)?);
        out.write(hz_matrix::of(Array2::from(found.into_iter().map(row).collect::<Vec<_>>())));
        Ok(())
    })
}

unsafe fn labels(labels: *const c_int, count: c_int, classes: usize) -> Result<Vec<usize>> {
    let labels = unsafe { slice("labels", labels, arguments::count("count", count)?) }?;
    let fault = labels.iter().position(|&label| label as usize >= classes);
    ensure!(
        fault.is_none(),
        Argument,
        "labels[{}] is not one of the {classes} classes",
        fault.unwrap_or_default()
    );
    Ok(labels.iter().map(|&label| label as usize).collect())
}

/// Writes each class's share of the votes of count neighbours, weighted as the handle's [vote] says. Labels count
/// from 0. probabilities has a row of class_count for each neighbour, and may be NULL for the method "uniform".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_neighbours_vote(
    handle: *const c_void,
    neighbour_labels: *const c_int,
    probabilities: *const f32,
    count: c_int,
    class_count: c_int,
    shares: *mut f32,
) -> c_int {
    boundary(|| unsafe {
        let options = &engine(handle)?.config().vote;
        let classes = arguments::count("class_count", class_count)?;
        let labels = labels(neighbour_labels, count, classes)?;
        let given = optional_slice("probabilities", probabilities, labels.len().saturating_mul(classes))?;
        ensure!(options.method != Vote::Prototype, Config, "vote.method = \"prototype\" needs a gallery");
        ensure!(
            given.is_some() || options.method == Vote::Uniform,
            Argument,
            "probabilities is NULL, and vote.method needs them"
        );
        ensure!(
            given.unwrap_or_default().iter().all(|share| (0.0..=1.0).contains(share)),
            Argument,
            "probabilities must be from 0 to 1"
        );
        let vote = |(at, label): (usize, usize)| {
            (label, options.weight(given.map_or(&[], |all| &all[at * classes..][..classes])))
        };
        fill(
            array("shares", shares, classes)?,
            tally(&labels.into_iter().enumerate().map(vote).collect::<Vec<_>>(), classes),
        );
        Ok(())
    })
}

/// Writes deep kNN's credibility of each class, for a query whose neighbours, over all layers, have these count labels.
/// calibration has, for each of some images that are held out, how many of its neighbours disagree with its label.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_credibility_compute(
    neighbour_labels: *const c_int,
    count: c_int,
    calibration: *const c_int,
    calibration_count: c_int,
    class_count: c_int,
    credibilities: *mut f32,
) -> c_int {
    boundary(|| unsafe {
        let classes = arguments::count("class_count", class_count)?;
        let labels = labels(neighbour_labels, count, classes)?;
        let out = array("credibilities", credibilities, classes)?;
        let calibration =
            slice("calibration", calibration, arguments::count("calibration_count", calibration_count)?)?;
        let calibration = calibration
            .iter()
            .map(|&count| arguments::count("a value of calibration", count))
            .collect::<Result<Vec<_>>>()?;
        ensure!(!calibration.is_empty(), Argument, "calibration is empty");
        let mut disagreeing = vec![labels.len(); classes];
        labels.into_iter().for_each(|label| disagreeing[label] -= 1);
        fill(out, disagreeing.into_iter().map(|count| credibility(count, &calibration)));
        Ok(())
    })
}
