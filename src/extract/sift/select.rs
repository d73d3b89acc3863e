//! Which blobs become features: strong ones, large ones, and some from every part of the image.

use super::blob::Blob;
use crate::image::{Plane, Working};
use crate::runtime::order::{falling, sorted_by};

/// For each budget that the image gets.
const CELLS: f32 = 48.0;
/// A cell that has taken its even share of the features divides a blob's strength by 1 plus this.
const CROWDING: f32 = 1.0;
const MOSTLY_OPAQUE: u8 = 200;

/// The best `count` blobs, best first.
pub(super) fn strongest(mut blobs: Vec<Blob>, image: &Working, count: usize) -> Vec<Blob> {
    let by_strength = |blob: &Blob| falling(blob.strength);
    // Large blobs outlast blur and distance, so strength is weighted by σ^¾.
    for blob in &mut blobs {
        blob.strength *= (blob.sigma * blob.sigma.sqrt()).sqrt();
    }
    blobs = sorted_by(&blobs, by_strength);
    // Each blob weakens those after it in its cell, so that one busy patch cannot take the whole budget.
    let cells = CELLS * image.multiple as f32;
    let cell = ((image.width * image.height) as f32 / cells).sqrt();
    let columns = (image.width as f32 / cell) as usize + 1;
    let mut taken = vec![0.0f32; columns * ((image.height as f32 / cell) as usize + 1)];
    for blob in &mut blobs {
        let taken = &mut taken[(blob.y / cell) as usize * columns + (blob.x / cell) as usize];
        blob.strength /= 1.0 + *taken * CROWDING;
        *taken += cells / count as f32;
    }
    blobs = sorted_by(&blobs, by_strength);
    blobs.truncate(count);
    blobs
}

/// Artwork with a see-through background may be printed on any shade, so each blob that borders on the background is followed by
/// its twin, which matches blobs of the opposite contrast.
pub(super) fn with_twins(blobs: Vec<Blob>, image: &Working) -> impl Iterator<Item = Blob> {
    let opacity = image.picture.as_ref().and_then(|(_, tints)| tints.opacity.as_ref());
    let borders_on_background = move |blob: &Blob| {
        opacity.is_some_and(|Plane { pixels, size }| {
            let place = |at: f32, side: usize, count: usize| {
                ((at / side as f32 * count as f32) as usize).min(count - 1)
            };
            [[0.0, 0.0], [-2.0, 0.0], [2.0, 0.0], [0.0, -2.0], [0.0, 2.0]].iter().any(|[across, down]| {
                let x = place(blob.x + across * blob.sigma, image.width, size[0]);
                let y = place(blob.y + down * blob.sigma, image.height, size[1]);
                pixels[y * size[0] + x] < MOSTLY_OPAQUE
            })
        })
    };
    blobs.into_iter().flat_map(move |blob| {
        std::iter::once(blob).chain(borders_on_background(&blob).then_some(Blob { is_twin: true, ..blob }))
    })
}
