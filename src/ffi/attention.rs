//! The attention head.

use libc::{c_char, c_int};

use super::arguments::{fill_optional, pointer};
use super::error::boundary;
use super::maps::hz_map;
use super::object::Object;
use super::paths::file_path;
use crate::extract::dense::Attention;
use crate::runtime::files::load;

/// The weights of an attention head. They never change, so threads may share them.
pub struct hz_attention {
    _opaque: (),
}

impl Object for hz_attention {
    const TAG: [u8; 8] = *b"\xFFHZATTEN";
    const NAME: &str = "an hz_attention";
    type Value = Attention;
}

/// Loads a head from a safetensors file. Free it with hz_attention_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_attention_load(path: *const c_char, out: *mut *mut hz_attention) -> c_int {
    boundary(|| unsafe {
        pointer("out", out)?.write(hz_attention::give(load(
            "path",
            file_path("path", path)?,
            Attention::from_bytes,
        )?));
        Ok(())
    })
}

/// Runs a head on a map. With a NULL head, each cell's score and weight are its length.
///
/// scores and weights (their softplus) each receive height * width values, by rows. pooled receives one for
/// each channel: the mean over cells of the weight times the cell scaled to length 1. Any may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_attention_apply(
    attention: *const hz_attention,
    map: *const hz_map,
    scores: *mut f32,
    weights: *mut f32,
    pooled: *mut f32,
) -> c_int {
    boundary(|| unsafe {
        let head = hz_attention::optional("attention", attention)?;
        let cells = hz_map::open("map", map)?.cells()?;
        let attended = Attention::attend(head, cells.view())?;
        fill_optional(pooled, attended.pool(cells.view()));
        fill_optional(scores, attended.scores);
        fill_optional(weights, attended.weights);
        Ok(())
    })
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_attention_free(attention: *mut hz_attention) {
    unsafe { hz_attention::free(attention) }
}
