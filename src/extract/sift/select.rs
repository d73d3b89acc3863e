//! Which blobs become features: strong ones, large ones, and some from every part of the image.

use super::blob::Blob;
use crate::image::Working;
use crate::runtime::order::{falling, sorted_by};

const CELLS: f32 = 48.0;
/// A cell that has taken its even share of the features divides a blob's strength by 1 plus this.
const CROWDING: f32 = 1.0;

/// The best `count` blobs, best first.
pub(super) fn strongest(mut blobs: Vec<Blob>, image: &Working, count: usize) -> Vec<Blob> {
    let by_strength = |blob: &Blob| falling(blob.strength);
    // Large blobs outlast blur and distance, so strength is weighted by σ^¾.
    for blob in &mut blobs {
        blob.strength *= (blob.sigma * blob.sigma.sqrt()).sqrt();
    }
    blobs = sorted_by(&blobs, by_strength);
    // Each blob weakens those after it in its cell, so that one busy patch cannot take the whole budget.
    let cell = ((image.width * image.height) as f32 / CELLS).sqrt();
    let columns = (image.width as f32 / cell) as usize + 1;
    let mut taken = vec![0.0f32; columns * ((image.height as f32 / cell) as usize + 1)];
    for blob in &mut blobs {
        let taken = &mut taken[(blob.y / cell) as usize * columns + (blob.x / cell) as usize];
        blob.strength /= 1.0 + *taken * CROWDING;
        *taken += CELLS / count as f32;
    }
    blobs = sorted_by(&blobs, by_strength);
    blobs.truncate(count);
    blobs
}
