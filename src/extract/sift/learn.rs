//! What one training image adds to a codebook.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::patch::{Frames, LANES, frames};
use super::{Sift, describe};
use crate::error::Result;
use crate::image::Image;
use crate::index::{Projection, Scatter};
use crate::runtime::workers::Workers;
use crate::simd::{Codes, dispatch};

impl Sift {
    /// Describes each feature twice: as found, and as another view of it might have been found.
    pub fn scatter(&self, image: &Image, seed: u64) -> Result<Scatter> {
        self.with_blobs(Workers::INLINE, image, None, self.plan(), |_, pyramid, blobs| {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            let mut views = [Vec::new(), Vec::new()];
            for batch in blobs.chunks(LANES) {
                let blurrier = describe::LEVEL_OFFSET + rng.random_range(0.0..2.0);
                let mut disturbed = frames(pyramid, batch, blurrier);
                disturb(&mut disturbed, &mut rng);
                for (view, frames) in
                    views.iter_mut().zip([frames(pyramid, batch, describe::LEVEL_OFFSET), disturbed])
                {
                    dispatch!(self.cpu, isa => {
                        let raw = describe::root_sift(isa, &frames);
                        (0..batch.len()).for_each(|lane| view.extend(raw.iter().map(|bin| bin[lane])));
                    });
                }
            }
            Scatter::new(&views[0], &views[1])
        })
    }

    pub fn training_codes(&self, image: &Image, projection: &Projection) -> Result<Codes> {
        self.with_blobs(Workers::INLINE, image, None, self.plan(), |_, pyramid, blobs| {
            self.codes(Workers::INLINE, pyramid, blobs, projection)
        })
    }
}

/// Adds the errors of detection and the stretch of a change of viewpoint to each frame.
fn disturb(frames: &mut Frames, rng: &mut ChaCha8Rng) {
    let mut noise = |deviation: f32| (0..3).map(|_| rng.random_range(-deviation..=deviation)).sum::<f32>();
    for frame in frames {
        let (growth, turn) = (1.0 + noise(0.12), noise(0.15));
        let (stretch, shear) = (noise(0.1), noise(0.1));
        let shift = [noise(0.3), noise(0.3)];
        for axis in 0..2 {
            let (along, across) = (frame.axes[0][axis], frame.axes[1][axis]);
            frame.centre[axis] += shift[0] * along + shift[1] * across;
            frame.axes[0][axis] = (growth + stretch) * along + (shear + turn) * across;
            frame.axes[1][axis] = (shear - turn) * along + (growth - stretch) * across;
        }
    }
}
