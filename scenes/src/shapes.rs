//! Scenes of overlapping shapes of all sizes, whose statistics are near those of photos.

use std::f32::consts::TAU;

use image::{Rgb, RgbImage};
use imageproc::drawing::{draw_filled_ellipse_mut, draw_polygon_mut};
use imageproc::point::Point;
use rand::RngExt;

use crate::{HEIGHT, WIDTH, seeded, text};

pub fn scene(seed: u64) -> RgbImage {
    let mut rng = seeded(0, seed);
    let mut image = RgbImage::from_pixel(WIDTH, HEIGHT, Rgb(rng.random()));
    for order in 1..500 {
        let radius = 240.0 / (order as f32).powf(0.6) * rng.random_range(0.7..1.4);
        let (x, y) = (rng.random_range(0.0..WIDTH as f32), rng.random_range(0.0..HEIGHT as f32));
        let colour = Rgb(rng.random());
        if rng.random_bool(0.25) {
            let height = radius * rng.random_range(0.4..1.3);
            draw_filled_ellipse_mut(&mut image, (x as i32, y as i32), radius as i32, height as i32, colour);
            continue;
        }
        let (corners, start) = (rng.random_range(3..8), rng.random_range(0.0..TAU));
        let corner = |index: i32| {
            let (sin, cos) = (start + TAU * index as f32 / corners as f32).sin_cos();
            let reach = 3.0 + radius * rng.random_range(0.4..1.5);
            Point::new((x + reach * cos) as i32, (y + reach * sin) as i32)
        };
        draw_polygon_mut(&mut image, &(0..corners).map(corner).collect::<Vec<_>>(), colour);
    }
    let place = [rng.random_range(0..WIDTH as i32 / 2), rng.random_range(0..HEIGHT as i32 - 60)];
    text::write(
        &mut image,
        dejavu::serif::bold(),
        rng.random_range(30.0..70.0),
        place,
        rng.random(),
        &text::word(&mut rng),
    );
    imageproc::filter::gaussian_blur_f32(&image, 0.6)
}
