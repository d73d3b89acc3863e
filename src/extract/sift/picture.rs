//! An image's small picture, whose luma is sampled from the scale space that is there already.

use super::pyramid::{Pyramid, STEPS, WHITE, sigma};
use crate::image::{Picture, Plane, Working};

/// The blur of a picture, in its own pixels: enough to interpolate it.
const PICTURE_SIGMA: f32 = 0.45;

/// The area of the picture that goes with so many features, which makes it a quarter to a third of their file.
pub(super) fn pixels_for(features: usize) -> usize {
    1700 + 17 * features / 2
}

pub(super) fn of(working: &Working, pyramid: &Pyramid) -> Option<Picture> {
    let (size, tints) = working.picture.clone()?;
    let steps = [working.width as f32 / size[0] as f32, working.height as f32 / size[1] as f32];
    let wanted = PICTURE_SIGMA * steps[0].max(steps[1]);
    let levels = STEPS * pyramid.octaves.len();
    let level = (0..levels).find(|&level| sigma(level as f32 + 0.5) > wanted).unwrap_or(levels - 1);
    let octave = &pyramid.octaves[level / STEPS];
    let layer = &pyramid.pixels[octave.start_of(level % STEPS)..];
    // For each column and row, the first of two pixels of the layer and the weight of the second.
    let [columns, rows] = [(0, octave.width), (1, octave.height)].map(|(axis, side)| {
        let place = |index: usize| {
            let at = (((index as f32 + 0.5) * steps[axis] - 0.5) / (1 << (level / STEPS)) as f32).max(0.0);
            let first = (at as usize).min(side - 2);
            (first, ((at - first as f32).min(1.0) * 256.0) as i32)
        };
        (0..size[axis]).map(place).collect::<Vec<_>>()
    });
    let between = |a: i32, b: i32, weight: i32| a + (((b - a) * weight) >> 8);
    let mut pixels = Vec::with_capacity(size[0] * size[1]);
    for (y, down) in rows {
        let [above, below] = [y, y + 1].map(|y| &layer[y * octave.stride..][..octave.width]);
        pixels.extend(columns.iter().map(|&(x, across)| {
            let [above, below] = [above, below].map(|row| between(row[x].into(), row[x + 1].into(), across));
            const LEVEL: i32 = WHITE as i32 / 255;
            ((between(above, below, down) + LEVEL / 2) / LEVEL).clamp(0, 255) as u8
        }));
    }
    Some(Picture { luma: Plane { pixels, size }, tints })
}
