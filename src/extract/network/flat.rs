//! The flat parts of an image. Without a trained attention, a network describes them and their outline as
//! it does anything else, and any two product shots on white then match.

use crate::error::Result;
use crate::image::Colour;

/// What a JPEG's noise makes of one colour.
const NOISE: u8 = 2;
/// What it makes of a margin beside an edge.
const RINGING: u8 = 12;

/// Whether a rectangle, from `low` up to `high`, is within `tolerance` of its first pixel.
fn is_flat(image: &Colour, low: [usize; 2], high: [usize; 2], tolerance: u8) -> bool {
    image.planes.iter().all(|plane| {
        let first = plane[low[1] * image.size[0] + low[0]];
        let rows = plane.chunks_exact(image.size[0]);
        rows.take(high[1])
            .skip(low[1])
            .all(|row| row[low[0]..high[0]].iter().all(|value| value.abs_diff(first) <= tolerance))
    })
}

pub(super) fn is_blank(image: &Colour) -> bool {
    is_flat(image, [0; 2], image.size, NOISE)
}

/// Whether the pixels within `reach` of a point of the caller's image are of one colour.
pub(super) fn is_flat_around(image: &Colour, point: [f32; 2], reach: usize) -> bool {
    let centre = [0, 1].map(|axis| {
        let (start, length) = image.extent.along(axis);
        (((point[axis] + 0.5 - start) / length * image.size[axis] as f32) as usize).min(image.size[axis] - 1)
    });
    is_flat(
        image,
        centre.map(|at| at.saturating_sub(reach)),
        [0, 1].map(|axis| (centre[axis] + reach).min(image.size[axis])),
        NOISE,
    )
}

/// The image without its margins, unless little else is left. A margin begins with a line of one colour.
pub(super) fn trimmed(image: Colour) -> Result<Colour> {
    let (mut low, mut high) = ([0; 2], image.size);
    // Rows come again last, as bars of one colour may lie beside bars of another.
    for axis in [1, 0, 1] {
        let (whole_low, whole_high) = (low, high);
        let is_margin = |(step, line): &(usize, usize)| {
            let (mut from, mut to) = (whole_low, whole_high);
            (from[axis], to[axis]) = (*line, line + 1);
            is_flat(&image, from, to, if *step == 0 { NOISE } else { RINGING })
        };
        low[axis] += (low[axis]..high[axis]).enumerate().take_while(is_margin).count();
        high[axis] -= (low[axis]..high[axis]).rev().enumerate().take_while(is_margin).count();
        if high[axis] - low[axis] < (image.size[axis] / 8).max(16) {
            return Ok(image);
        }
    }
    if [low, high] == [[0; 2], image.size] { Ok(image) } else { image.cropped(low, high) }
}
