//! Made-up words, and drawing them.

use ab_glyph::FontRef;
use image::{Rgb, RgbImage};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

/// Letters about as often as English has them.
const LETTERS: &[u8] = b"eeeeeeeetttttaaaaaooooiiiinnnnsssshhhrrrrdddllluuccmmwfgypbvk";

pub fn word(rng: &mut ChaCha8Rng) -> String {
    (0..rng.random_range(2..9)).map(|_| char::from(LETTERS[rng.random_range(0..LETTERS.len())])).collect()
}

pub fn write(image: &mut RgbImage, font: &[u8], size_px: f32, [x, y]: [i32; 2], colour: [u8; 3], text: &str) {
    let font = FontRef::try_from_slice(font).expect("the embedded fonts are valid");
    imageproc::drawing::draw_text_mut(image, Rgb(colour), x, y, size_px, &font, text);
}
