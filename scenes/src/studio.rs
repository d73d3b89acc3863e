//! Seeded choices, and the raw material that families of images are made of.

use std::ops::Range;

use image::imageops::{self, FilterType};
use image::{Rgb, RgbImage};
use imageproc::drawing::draw_filled_rect_mut;
use imageproc::rect::Rect;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::{scene, text};

const FONTS: [fn() -> &'static [u8]; 5] = [
    dejavu::sans::bold,
    dejavu::sans::regular,
    dejavu::serif::bold,
    dejavu::sans_condensed::bold,
    dejavu::serif::italic,
];

pub struct Studio<'a> {
    pub rng: ChaCha8Rng,
    photos: &'a [RgbImage],
    /// Photos are taken in turn, so that none comes twice by chance.
    next_photo: usize,
}

/// How a line of text looks.
#[derive(Clone, Copy)]
pub struct Pen {
    pub font: &'static [u8],
    pub size_px: f32,
    pub colour: [u8; 3],
}

impl Pen {
    pub fn write(self, image: &mut RgbImage, place: [u32; 2], line: &str) {
        text::write(image, self.font, self.size_px, place.map(|at| at as i32), self.colour, line);
    }
}

impl<'a> Studio<'a> {
    pub fn new(mut rng: ChaCha8Rng, photos: &'a [RgbImage]) -> Self {
        Self { next_photo: rng.random_range(0..photos.len().max(1)), rng, photos }
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    pub fn number(&mut self, range: Range<f32>) -> f32 {
        self.rng.random_range(range)
    }

    /// A share of a length.
    pub fn part(&mut self, length: u32, shares: Range<f32>) -> u32 {
        (length as f32 * self.number(shares)) as u32
    }

    pub fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(0..choices.len())]
    }

    /// Mostly strong colours, and some black, white and grey.
    pub fn colour(&mut self) -> [u8; 3] {
        let grey = self.rng.random();
        if self.chance(0.25) { [self.one_of(&[15, 240, grey]); 3] } else { self.rng.random() }
    }

    /// A pen that shows on this background.
    pub fn pen(&mut self, size_px: f32, background: [u8; 3]) -> Pen {
        let (colour, ground) = (self.colour(), brightness(background));
        let colour = if (brightness(colour) - ground).abs() > 70.0 {
            colour
        } else if ground > 128.0 {
            [15; 3]
        } else {
            [245; 3]
        };
        Pen { font: self.one_of(&FONTS)(), size_px, colour }
    }

    /// Made-up words, in one of three cases.
    pub fn words(&mut self, count: usize) -> String {
        let words: Vec<_> = (0..count).map(|_| text::word(&mut self.rng)).collect();
        match self.rng.random_range(0..3) {
            0 => words.join(" "),
            1 => words.join(" ").to_uppercase(),
            _ => words.iter().map(|word| word[..1].to_uppercase() + &word[1..]).collect::<Vec<_>>().join(" "),
        }
    }

    /// The next photo, or now and then a rendered scene, cut to fill this size. Some are dull or dark.
    pub fn photo(&mut self, [width, height]: [u32; 2]) -> RgbImage {
        let rendered;
        let source = if self.photos.is_empty() || self.chance(0.08) {
            rendered = scene(self.rng.random());
            &rendered
        } else {
            self.next_photo += 1;
            &self.photos[self.next_photo % self.photos.len()]
        };
        let scale = (source.width() as f32 / width as f32).min(source.height() as f32 / height as f32);
        let [across, down] = [width, height].map(|side| ((side as f32 * scale) as u32).max(1));
        let (x, y) =
            (self.part(source.width() - across, 0.0..1.0), self.part(source.height() - down, 0.0..1.0));
        let mut photo = imageops::resize(
            &*imageops::crop_imm(source, x, y, across, down),
            width,
            height,
            FilterType::Triangle,
        );
        if self.chance(0.2) {
            let (saturation, gain) = (self.number(0.1..0.7), self.number(0.35..1.0));
            for pixel in photo.pixels_mut() {
                let grey = brightness(pixel.0);
                pixel.0 = pixel.0.map(|value| ((grey + (f32::from(value) - grey) * saturation) * gain) as u8);
            }
        }
        photo
    }

    /// The size of a camera's frame.
    pub fn frame(&mut self) -> [u32; 2] {
        self.one_of(&[[640, 480], [640, 480], [720, 540], [480, 640], [720, 405], [520, 520]])
    }

    /// The size of a cover, a pack or a painting.
    pub fn format(&mut self) -> [u32; 2] {
        let short = self.part(560, 0.55..1.0);
        if self.chance(0.7) { [short, 560] } else { [560, short] }
    }

    /// A flat colour with a line or two of text.
    pub fn panel(&mut self, [width, height]: [u32; 2], colour: [u8; 3]) -> RgbImage {
        let mut panel = RgbImage::from_pixel(width, height, Rgb(colour));
        let size_px = (height as f32 * self.number(0.22..0.45)).min(width as f32 * self.number(0.1..0.2));
        let (pen, top) = (self.pen(size_px, colour), self.part(height, 0.05..0.4));
        for line in 0..self.one_of(&[1, 1, 2]) {
            pen.write(
                &mut panel,
                [self.part(width, 0.03..0.15), top + (line as f32 * size_px * 1.1) as u32],
                &self.words(2),
            );
        }
        panel
    }

    /// A painting, a cover with a title over a photo, or a pack with a photo set into its colour.
    pub fn artwork(&mut self, size @ [width, height]: [u32; 2]) -> RgbImage {
        let style = self.rng.random_range(0..4);
        let colour = self.colour();
        let mut artwork = if style < 3 { self.photo(size) } else { self.panel(size, colour) };
        if style == 3 {
            let inset = [self.part(width, 0.4..0.9), self.part(height, 0.3..0.5)];
            paste(
                &mut artwork,
                &self.photo(inset),
                [self.part(width - inset[0], 0.0..1.0), self.part(height - inset[1], 0.6..1.0)],
            );
        }
        for _ in 0..style.max(1) - 1 {
            let place = [self.part(width, 0.02..0.3), self.part(height, 0.02..0.85)];
            let size_px = self.number(0.05..0.18) * width as f32;
            self.pen(size_px, artwork.get_pixel(place[0], place[1]).0).write(
                &mut artwork,
                place,
                &self.words(2),
            );
        }
        artwork
    }
}

pub fn brightness([red, green, blue]: [u8; 3]) -> f32 {
    0.299 * f32::from(red) + 0.587 * f32::from(green) + 0.114 * f32::from(blue)
}

pub fn paste(image: &mut RgbImage, part: &RgbImage, [x, y]: [u32; 2]) {
    imageops::replace(image, part, x.into(), y.into());
}

pub fn fill(image: &mut RgbImage, [x, y]: [u32; 2], [width, height]: [u32; 2], colour: [u8; 3]) {
    draw_filled_rect_mut(
        image,
        Rect::at(x as i32, y as i32).of_size(width.max(1), height.max(1)),
        Rgb(colour),
    );
}

pub fn size_of(image: &RgbImage) -> [u32; 2] {
    image.dimensions().into()
}
