//! Images that share their parts with unrelated ones: text, bricks and codes.

use image::{Rgb, RgbImage};
use imageproc::drawing::draw_filled_rect_mut;
use imageproc::rect::Rect;
use rand::RngExt;

use crate::{HEIGHT, WIDTH, expose, seeded, text};

const PAPER: Rgb<u8> = Rgb([240; 3]);
const INK: [u8; 3] = [20; 3];

pub fn text_page(seed: u64, size_px: u32) -> RgbImage {
    let mut rng = seeded(1, seed);
    let mut page = RgbImage::from_pixel(WIDTH, HEIGHT, PAPER);
    for y in (12..HEIGHT - size_px).step_by(size_px as usize * 5 / 4) {
        let line: Vec<_> = (0..WIDTH / size_px).map(|_| text::word(&mut rng)).collect();
        text::write(&mut page, dejavu::sans::regular(), size_px as f32, [16, y as i32], INK, &line.join(" "));
    }
    page
}

/// Walls differ in the shade of each brick and in where the bond begins, not in the size of their bricks.
pub fn brick_wall(seed: u64) -> RgbImage {
    let mut rng = seeded(2, seed);
    let mut wall = RgbImage::from_pixel(WIDTH, HEIGHT, Rgb([190, 185, 175]));
    let (left, top) = (rng.random_range(-120..-60), rng.random_range(-24..0));
    for (course, y) in (top..HEIGHT as i32).step_by(24).enumerate() {
        for x in (left + course as i32 % 2 * 30..WIDTH as i32).step_by(60) {
            let shade = rng.random_range(0..60);
            draw_filled_rect_mut(
                &mut wall,
                Rect::at(x, y).of_size(56, 20),
                Rgb([120 + shade, 45 + shade, 30 + shade]),
            );
        }
    }
    expose(&imageproc::filter::gaussian_blur_f32(&wall, 0.7), 1.0, 0.0, 6.0, seed)
}

pub fn barcode(seed: u64) -> RgbImage {
    let mut rng = seeded(3, seed);
    let mut label = RgbImage::from_pixel(WIDTH, HEIGHT, PAPER);
    let mut x = 80;
    while x < 550 {
        let width = 5 * rng.random_range(1..5);
        draw_filled_rect_mut(&mut label, Rect::at(x, 100).of_size(width, 220), Rgb(INK));
        x += width as i32 + 5 * rng.random_range(1..5);
    }
    let digits = format!("{:013}", rng.random_range(0..10u64.pow(13)));
    text::write(&mut label, dejavu::sans_mono::regular(), 60.0, [115, 325], INK, &digits);
    label
}

/// Random modules inside the three finder patterns of a QR code.
pub fn matrix_code(seed: u64) -> RgbImage {
    let mut rng = seeded(4, seed);
    let mut label = RgbImage::from_pixel(WIDTH, HEIGHT, PAPER);
    for (column, row) in (0..29 * 29).map(|index: i32| (index % 29, index / 29)) {
        let ring = [(3, 3), (25, 3), (3, 25)]
            .map(|(x, y)| (column - x).abs().max((row - y).abs()))
            .into_iter()
            .min();
        let dark = match ring {
            Some(0 | 1 | 3) => true,
            Some(2 | 4) => false,
            _ => rng.random(),
        };
        if dark {
            draw_filled_rect_mut(
                &mut label,
                Rect::at(117 + 14 * column, 37 + 14 * row).of_size(14, 14),
                Rgb(INK),
            );
        }
    }
    label
}
