//! Seeded, rendered images: scenes, photos of them, and the kinds of image that fool a verifier.

mod designs;
mod families;
mod marks;
mod patterns;
mod photo;
mod shapes;
mod studio;
mod text;
mod troubles;

pub use families::{Family, Kind, Shot, photo_before};
pub use marks::{Overlay, overlay};
pub use patterns::{barcode, brick_wall, matrix_code, text_page};
pub use photo::{Homography, among_clutter, expose, photograph, turn, warp};
pub use shapes::scene;
pub use troubles::Trouble;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

pub const WIDTH: u32 = 640;
pub const HEIGHT: u32 = 480;

/// Each kind of image draws from a stream of its own, so that equal seeds give unrelated images.
fn seeded(kind: u64, seed: u64) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(kind);
    rng
}
