//! What a camera does to a scene: viewpoint, clutter, exposure and noise.

use image::imageops::{self, FilterType};
use image::{Rgb, RgbImage};
use imageproc::geometric_transformations::Projection;
use rand::RngExt;

use crate::{HEIGHT, WIDTH, scene, seeded};

/// A 3 × 3 matrix by rows, for pixel centres at whole coordinates.
pub type Homography = [f32; 9];

/// Draws `image` over `background` where `homography` takes it.
pub fn warp(image: &RgbImage, homography: Homography, mut background: RgbImage) -> RgbImage {
    let inverse = Projection::from_matrix(homography).expect("the homography is invertible").invert();
    for (x, y, pixel) in background.enumerate_pixels_mut() {
        let (x, y) = inverse * (x as f32, y as f32);
        *pixel = imageops::interpolate_bilinear(image, x, y).unwrap_or(*pixel);
    }
    background
}

/// The map that turns and scales an image about its centre, tilts it, and puts the centre at `centre`.
pub(crate) fn pose(
    image: &RgbImage,
    radians: f32,
    scale: f32,
    tilt: [f32; 2],
    centre: [f32; 2],
) -> Homography {
    let (sin, cos) = radians.sin_cos();
    let (x, y) = ((image.width() - 1) as f32 / 2.0, (image.height() - 1) as f32 / 2.0);
    let row = |a: f32, b: f32, at_centre: f32| [a, b, at_centre - a * x - b * y];
    let rows = [
        row(scale * cos + centre[0] * tilt[0], -scale * sin + centre[0] * tilt[1], centre[0]),
        row(scale * sin + centre[1] * tilt[0], scale * cos + centre[1] * tilt[1], centre[1]),
        row(tilt[0], tilt[1], 1.0),
    ];
    std::array::from_fn(|index| rows[index / 3][index % 3])
}

/// The image turned clockwise about its centre, on grey.
pub fn turn(image: &RgbImage, radians: f32) -> RgbImage {
    let side = image.width().max(image.height());
    let homography = pose(image, radians, 1.0, [0.0; 2], [side as f32 / 2.0; 2]);
    warp(image, homography, RgbImage::from_pixel(side, side, Rgb([128; 3])))
}

/// A hand-held photo of a picture that lies on some other scene, and the map from picture to photo.
pub fn photograph(picture: &RgbImage, seed: u64) -> (RgbImage, Homography) {
    let mut rng = seeded(5, seed);
    let tilt = [rng.random_range(-5e-4..5e-4), rng.random_range(-5e-4..5e-4)];
    let centre = [WIDTH, HEIGHT].map(|side| side as f32 * rng.random_range(0.4..0.6));
    let homography = pose(picture, rng.random_range(-0.6..0.6), rng.random_range(0.6..1.1), tilt, centre);
    let photo = warp(picture, homography, scene(rng.random()));
    (expose(&photo, rng.random_range(0.5..1.0), rng.random_range(0.0..30.0), 4.0, seed), homography)
}

/// `frame` with the picture in it, a third as long as the frame and slightly turned.
pub fn among_clutter(picture: &RgbImage, frame: RgbImage, seed: u64) -> RgbImage {
    let mut rng = seeded(6, seed);
    let scale = frame.width().max(frame.height()) as f32 / 3.0 / picture.width().max(picture.height()) as f32;
    let [width, height] = [picture.width(), picture.height()].map(|side| (side as f32 * scale) as u32);
    let small = imageops::resize(picture, width, height, FilterType::CatmullRom);
    let centre = [frame.width(), frame.height()].map(|side| side as f32 * rng.random_range(0.25..0.75));
    warp(&small, pose(&small, rng.random_range(-0.3..0.3), 1.0, [0.0; 2], centre), frame)
}

/// Each value times `gain`, plus `offset`, plus noise of standard deviation `noise`.
pub fn expose(image: &RgbImage, gain: f32, offset: f32, noise: f32, seed: u64) -> RgbImage {
    let mut rng = seeded(7, seed);
    let mut exposed = image.clone();
    for pixel in exposed.pixels_mut() {
        let grain = noise * 6f32.sqrt() * (rng.random::<f32>() - rng.random::<f32>());
        pixel.0 = pixel.0.map(|value| (f32::from(value) * gain + offset + grain).round() as u8);
    }
    exposed
}
