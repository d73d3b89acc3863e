//! Photos of an object, and what makes it hard to recognise in them.

use image::imageops::{self, FilterType};
use image::{Rgb, RgbImage};
use imageproc::drawing::draw_filled_ellipse_mut;
use imageproc::filter::gaussian_blur_f32;
use rand::RngExt;

use crate::photo::pose;
use crate::studio::{Pen, Studio, brightness, fill, paste, size_of};
use crate::{Overlay, expose, overlay, warp};

/// What happens to an object on its way into a photo. None makes it another object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// Up to half of it is behind something.
    Covered,
    /// Round a bottle.
    Bent,
    Stretched,
    /// By 40° to 70°.
    Slanted,
    /// It spans about a third of the frame.
    Small,
    /// Only a part of it is in the frame.
    Close,
    Blurred,
    Watermarked,
    /// Another colour, falloff and glare.
    OtherLight,
    Grey,
    /// And noisy, beside something bright.
    Dim,
}

use Trouble::*;

impl Trouble {
    pub const ALL: [Self; 11] =
        [Covered, Bent, Stretched, Slanted, Small, Close, Blurred, Watermarked, OtherLight, Grey, Dim];
}

/// A translucent mark that lies at one place of every photo that it is put on.
pub struct Watermark {
    /// Bright where the mark is.
    stencil: RgbImage,
    colour: [u8; 3],
    opacity: f32,
    /// A camera's own overlay, which takes the stencil's place.
    overlay: Option<Overlay>,
}

impl Watermark {
    pub fn on(&self, photo: &RgbImage) -> RgbImage {
        if let Some(kind) = self.overlay {
            return overlay(photo, kind);
        }
        let mut marked = photo.clone();
        for (pixel, stencil) in marked.pixels_mut().zip(self.stencil.pixels()) {
            *pixel = mixed(*pixel, self.colour, self.opacity * f32::from(stencil[0]) / 255.0);
        }
        marked
    }
}

fn mixed(pixel: Rgb<u8>, colour: [u8; 3], share: f32) -> Rgb<u8> {
    Rgb(std::array::from_fn(|channel| {
        (f32::from(pixel[channel]) * (1.0 - share) + f32::from(colour[channel]) * share) as u8
    }))
}

impl Studio<'_> {
    /// What ordinary photos suffer from, each now and then.
    pub fn mild_troubles(&mut self) -> Vec<Trouble> {
        let rates = [
            (Bent, 0.12),
            (Stretched, 0.08),
            (Slanted, 0.06),
            (Small, 0.1),
            (Blurred, 0.2),
            (OtherLight, 0.4),
        ];
        rates.into_iter().filter(|&(_, rate)| self.chance(rate)).map(|(trouble, _)| trouble).collect()
    }

    /// A hand-held photo of an object before some other photo.
    pub fn photograph(&mut self, object: &RgbImage, troubles: &[Trouble]) -> RgbImage {
        let frame = self.frame();
        let backdrop = if self.chance(0.12) {
            RgbImage::from_pixel(frame[0], frame[1], Rgb(self.colour()))
        } else {
            self.photo(frame)
        };
        let placed = self.place(object, backdrop, troubles);
        self.develop(placed, troubles)
    }

    fn place(&mut self, object: &RgbImage, backdrop: RgbImage, troubles: &[Trouble]) -> RgbImage {
        let has = |trouble| troubles.contains(&trouble);
        let mut object = if has(Covered) { self.covered(object) } else { object.clone() };
        if has(Bent) {
            object = bent(&object, self.number(0.6..1.25), self.number(-0.08..0.08));
        }
        let ([width, height], frame) = (size_of(&object), size_of(&backdrop));
        let shares = if has(Small) {
            0.33..0.5
        } else if has(Close) {
            1.2..2.2
        } else {
            0.55..1.0
        };
        let scale =
            self.number(shares) * (frame[0] as f32 / width as f32).min(frame[1] as f32 / height as f32);
        let squeeze = if has(Slanted) {
            self.number(0.34..0.75)
        } else if has(Stretched) {
            self.number(0.6..0.85)
        } else {
            self.number(0.9..1.0)
        };
        let factors = if self.chance(0.7) { [squeeze, 1.0] } else { [1.0, squeeze] };
        let size = [0, 1].map(|axis| (([width, height][axis] as f32 * scale * factors[axis]) as u32).max(8));
        let object = imageops::resize(&object, size[0], size[1], FilterType::Triangle);
        #[expect(clippy::approx_constant, reason = "about half a turn will do")]
        let turn = if self.chance(0.15) { 3.14 } else { self.one_of(&[0.04, 0.15, 0.4]) };
        let tilt = size.map(|side| self.number(-0.25..0.25) / side as f32);
        let centre = [0, 1].map(|axis| {
            frame[axis] as f32 / 2.0 + self.number(-0.45..0.45) * frame[axis].abs_diff(size[axis]) as f32
        });
        warp(&object, pose(&object, self.number(-turn..turn), 1.0, tilt, centre), backdrop)
    }

    /// The same scene from a camera that has moved by up to this share of the frame.
    pub fn moved(&mut self, photo: &RgbImage, by: f32) -> RgbImage {
        let size = size_of(photo);
        let centre = size.map(|side| side as f32 * (0.5 + by * self.number(-1.0..1.0)));
        let tilt = size.map(|side| by * self.number(-1.0..1.0) / side as f32);
        warp(photo, pose(photo, by * self.number(-1.0..1.0), 1.0 + 3.5 * by, tilt, centre), photo.clone())
    }

    /// A hand, a card or another picture before one side of the object.
    fn covered(&mut self, object: &RgbImage) -> RgbImage {
        let (mut covered, size) = (object.clone(), size_of(object));
        let (axis, is_at_end) = (self.one_of(&[0, 1]), self.chance(0.5));
        let (mut place, mut extent) = ([0; 2], size);
        extent[axis] = self.part(size[axis], 0.25..0.6).min(size[axis] / 2);
        place[axis] = if is_at_end { size[axis] - extent[axis] } else { 0 };
        match self.rng.random_range(0..4) {
            0 => paste(&mut covered, &self.photo(extent), place),
            1 => {
                let (shade, centre) =
                    (self.number(0.4..1.0), [0, 1].map(|axis| (place[axis] + extent[axis] / 2) as i32));
                let skin = Rgb([225.0, 170.0, 140.0].map(|value: f32| (value * shade) as u8));
                draw_filled_ellipse_mut(
                    &mut covered,
                    centre.into(),
                    extent[0] as i32 / 2,
                    extent[1] as i32 / 2,
                    skin,
                );
            }
            _ => fill(&mut covered, place, extent, self.colour()),
        }
        covered
    }

    /// What the light, the lens and the sensor do.
    pub fn develop(&mut self, mut photo: RgbImage, troubles: &[Trouble]) -> RgbImage {
        let (has, size) = (|trouble| troubles.contains(&trouble), size_of(&photo));
        if has(Blurred) {
            photo = gaussian_blur_f32(&photo, self.number(1.0..3.5));
        }
        self.light(&mut photo, if has(OtherLight) || has(Dim) { 1.0 } else { 0.25 });
        if has(Grey) {
            // An infrared camera or an old print is of one tint, and does not weigh the channels as the eye does.
            let (red, tint) = (
                self.number(0.0..0.4),
                self.one_of(&[[1.0; 3], [1.0; 3], [1.0, 0.88, 0.7], [0.95, 0.85, 1.0]]),
            );
            for pixel in photo.pixels_mut() {
                let grey = brightness(pixel.0) * (1.0 - red) + f32::from(pixel[0]) * red;
                pixel.0 = tint.map(|tint| (grey * tint) as u8);
            }
        }
        let (gain, noise) = if has(Dim) {
            (self.number(0.06..0.3), self.number(1.0..5.0))
        } else {
            (self.number(0.7..1.1), self.number(0.0..4.0))
        };
        photo = expose(&photo, gain, gain * self.number(0.0..25.0), noise, self.rng.random());
        if has(Dim) && self.chance(0.7) {
            fill(&mut photo, size.map(|side| self.part(side, 0.0..0.1)), [size[0] / 10; 2], [255; 3]);
        }
        match has(Watermarked) {
            true if self.chance(0.3) => self.tiling(size).on(&photo),
            true => self.watermark(size).on(&photo),
            false => photo,
        }
    }

    /// A colour cast, a tone curve, saturation, falloff and a patch of glare, at a strength from 0 to 1.
    fn light(&mut self, photo: &mut RgbImage, strength: f32) {
        let mut random = |limit: f32| strength * self.number(-limit..limit);
        let (warmth, green, gamma, saturation) =
            (random(0.35), random(0.1), 1.0 + random(0.4), 1.0 + random(0.4) - 0.1 * strength);
        let (falloff, glare, spot) =
            ([random(0.7), random(0.7)], random(0.7).max(0.0), [random(0.4), random(0.4)]);
        let tones = [warmth, green, -warmth].map(|cast| {
            (0..256)
                .map(|level| 255.0 * (level as f32 / 255.0).powf(gamma) * (1.0 + cast))
                .collect::<Vec<_>>()
        });
        let size = size_of(photo).map(|side| side as f32);
        for (x, y, pixel) in photo.enumerate_pixels_mut() {
            let (x, y, grey) = (x as f32 / size[0] - 0.5, y as f32 / size[1] - 0.5, brightness(pixel.0));
            let lit = Rgb(std::array::from_fn(|channel| {
                let level = (grey + (f32::from(pixel[channel]) - grey) * saturation) as u8;
                (tones[channel][usize::from(level)] * (1.0 + x * falloff[0] + y * falloff[1])) as u8
            }));
            *pixel =
                mixed(lit, [255; 3], glare / (1.0 + 60.0 * ((x - spot[0]).powi(2) + (y - spot[1]).powi(2))));
        }
    }

    /// A central mark, one in a corner, or an overlay.
    pub fn watermark(&mut self, [width, height]: [u32; 2]) -> Watermark {
        let (mut stencil, is_central) = (RgbImage::new(width, height), self.chance(0.75));
        let size_px =
            width as f32 * if is_central { self.number(0.09..0.17) } else { self.number(0.04..0.07) };
        let pen = Pen { colour: [255; 3], ..self.pen(size_px, [0; 3]) };
        let [x, y] = match is_central {
            true => [self.part(width, 0.03..0.2), self.part(height, 0.25..0.55)],
            false => [self.one_of(&[10, width * 3 / 5]), self.one_of(&[10, height * 5 / 6])],
        };
        pen.write(&mut stencil, [x, y], &format!("© {}", self.words(1)));
        let address = format!("www.{}.example", self.words(2).replace(' ', "-"));
        Pen { size_px: size_px * 0.45, ..pen }.write(&mut stencil, [x, y + (size_px * 1.2) as u32], &address);
        let overlay = self.chance(0.25).then(|| self.one_of(&[Overlay::Timestamp, Overlay::InfoBars]));
        Watermark { overlay, ..self.mark_of(stencil) }
    }

    /// One mark again and again, in rows that may slant.
    pub fn tiling(&mut self, [width, height]: [u32; 2]) -> Watermark {
        let (side, columns, rows) =
            (width.max(height), self.rng.random_range(2..6), self.rng.random_range(4..10));
        let size_px = self.number(0.13..0.22) * (side / columns).min(3 * side / rows) as f32;
        let (pen, name, stagger) = (
            Pen { colour: [255; 3], ..self.pen(size_px, [0; 3]) },
            format!("© {}", self.words(1)),
            self.part(side / columns, 0.0..0.5),
        );
        let mut stencil = RgbImage::new(side, side);
        for [column, row] in (0..columns * rows).map(|index| [index % columns, index / columns]) {
            pen.write(
                &mut stencil,
                [column * side / columns + row % 2 * stagger, 20 + row * side / rows],
                &name,
            );
        }
        let placed = pose(
            &stencil,
            self.one_of(&[0.0, 0.0, -0.5]),
            1.0,
            [0.0; 2],
            [width as f32 / 2.0, height as f32 / 2.0],
        );
        self.mark_of(warp(&stencil, placed, RgbImage::new(width, height)))
    }

    fn mark_of(&mut self, stencil: RgbImage) -> Watermark {
        let colour = self.one_of(&[[255; 3], [255; 3], [255; 3], [0; 3], [230, 40, 40]]);
        Watermark { stencil, colour, opacity: self.number(0.35..0.9), overlay: None }
    }
}

/// A label that reaches so many radians round a cylinder to either side, seen from a little above or below.
fn bent(label: &RgbImage, radians: f32, sag: f32) -> RgbImage {
    let [width, height] = size_of(label).map(|side| (side - 1) as f32);
    let seen = (width * radians.sin() / radians) as u32;
    RgbImage::from_fn(seen, label.height(), |x, y| {
        let angle = ((2.0 * x as f32 / seen as f32 - 1.0) * radians.sin()).asin();
        let y = (y as f32 + sag * width * (1.0 - angle.cos()) * 2.0).clamp(0.0, height);
        let pixel = imageops::interpolate_bilinear(label, (angle / radians + 1.0) / 2.0 * width, y)
            .unwrap_or(Rgb([0; 3]));
        mixed(pixel, [0; 3], 0.4 * (1.0 - angle.cos()))
    })
}
