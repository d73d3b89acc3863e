//! Pairs of flat things that share a part and are not the same.

use image::imageops;
use image::{Rgb, RgbImage, Rgba, RgbaImage};
use imageproc::drawing::draw_polygon_mut;
use imageproc::point::Point;
use rand::RngExt;

use crate::studio::{Pen, Studio, brightness, fill, paste};
use crate::{barcode, brick_wall, text_page};

impl Studio<'_> {
    /// Two pages of one application, with its title bar and its menu.
    pub fn pages(&mut self) -> [RgbImage; 2] {
        let [width, height] = self.one_of(&[[960, 540], [1280, 720], [800, 600], [450, 800]]);
        let (paper, bar, menu) = (self.one_of(&[[250; 3], [250; 3], [30; 3]]), self.colour(), self.colour());
        let (top, left) = (self.part(height, 0.05..0.14), self.part(width, 0.12..0.28));
        let mut window = RgbImage::from_pixel(width, height, Rgb(paper));
        fill(&mut window, [0; 2], [left, height], menu);
        let (pen, pitch) = (self.pen(left as f32 / 9.0, menu), self.part(height, 0.05..0.1));
        for y in (top + 10..height).step_by(pitch as usize) {
            fill(&mut window, [left / 16, y], [left / 9; 2], self.colour());
            pen.write(&mut window, [left / 4, y], &self.words(1));
        }
        fill(&mut window, [0; 2], [width, top], bar);
        self.pen(top as f32 * 0.6, bar).write(&mut window, [10, top / 6], &self.words(5));
        let (size_px, has_photo) = (height as f32 * self.number(0.018..0.04), self.chance(0.3));
        let (body, heading) = (self.pen(size_px, paper), self.pen(size_px * 1.6, paper));
        [(); 2].map(|()| {
            let (mut page, mut y) = (window.clone(), top + 15);
            while y < height {
                let pen = if self.chance(0.25) { heading } else { body };
                let count = self.rng.random_range(5..14);
                pen.write(&mut page, [left + 20, y], &self.words(count).to_lowercase());
                y += (pen.size_px * 1.7) as u32;
            }
            if has_photo {
                paste(&mut page, &self.photo([width / 2, height / 2]), [left + 20, top + 60]);
            }
            page
        })
    }

    /// Two flavours: one artwork, with another panel or with other hues.
    pub fn flavours(&mut self) -> [RgbImage; 2] {
        let size @ [width, height] = self.format();
        let mut artwork = self.artwork(size);
        let (first, turn) = (self.strong_colour(), self.rng.random_range(60..300));
        let colours =
            [first, imageops::huerotate(&RgbImage::from_pixel(1, 1, Rgb(first)), turn).get_pixel(0, 0).0];
        if self.chance(0.6) {
            let panel = [width, self.part(height, 0.25..0.5)];
            let place = [0, self.one_of(&[0, height - panel[1], height - panel[1]])];
            return colours.map(|colour| {
                paste(&mut artwork, &self.panel(panel, colour), place);
                artwork.clone()
            });
        }
        // The ground changes colour, and all that is printed on it stays.
        let inset = [self.part(width, 0.5..0.85), self.part(height, 0.35..0.6)];
        let (artwork, title, pen) = (self.artwork(inset), self.words(2), self.pen(width as f32 / 7.0, first));
        let (top, has_name) = (self.part(height - inset[1], 0.45..0.8), self.chance(0.6));
        colours.map(|colour| {
            let mut pack = RgbImage::from_pixel(width, height, Rgb(colour));
            paste(&mut pack, &artwork, [(width - inset[0]) / 2, top]);
            pen.write(&mut pack, [width / 12, height / 25], &title);
            if has_name {
                Pen { size_px: pen.size_px / 2.0, ..pen }.write(
                    &mut pack,
                    [width / 5, height * 9 / 10],
                    &self.words(2),
                );
            }
            pack
        })
    }

    fn strong_colour(&mut self) -> [u8; 3] {
        let mut colour =
            [self.rng.random_range(150..=255), self.rng.random_range(20..220), self.rng.random_range(0..70)];
        colour.rotate_left(self.one_of(&[0, 1, 2]));
        colour.swap(0, self.one_of(&[0, 1]));
        colour
    }

    /// Two covers under one series' banner, or two pictures in one ornate frame.
    pub fn series(&mut self) -> [RgbImage; 2] {
        let size @ [width, height] = self.format();
        let (mut cover, banner, border) =
            (self.artwork(size), self.part(height, 0.2..0.42), self.part(width.min(height), 0.1..0.2));
        let (place, own) = match self.rng.random_range(0..5) {
            0 => ([border; 2], [width - 2 * border, height - 2 * border]),
            1 => ([0; 2], [width, height - banner]),
            _ => ([0, banner], [width, height - banner]),
        };
        if place[0] == 0 && self.chance(0.6) {
            let colour = self.colour();
            let banner = if self.chance(0.5) {
                self.panel([width, banner], colour)
            } else {
                self.artwork([width, banner])
            };
            paste(&mut cover, &banner, [0, if place[1] == 0 { own[1] } else { 0 }]);
        }
        [(); 2].map(|()| {
            paste(&mut cover, &self.artwork(own), place);
            cover.clone()
        })
    }

    /// Two signs with one line in common.
    pub fn signs(&mut self) -> [RgbImage; 2] {
        let (lines, colour) =
            (self.one_of(&[2, 2, 3]), self.one_of(&[[245; 3], [200; 3], [20, 60, 150], [250, 210, 30]]));
        let (size_px, shared) = (self.number(70.0..105.0), self.words(2));
        let (pen, shared_line) = (self.pen(size_px, colour), self.one_of(&[0, 0, lines - 1]));
        [(); 2].map(|()| {
            let shade = self.number(0.75..1.0);
            let mut sign = RgbImage::from_pixel(
                640,
                40 + 130 * lines,
                Rgb(colour.map(|value| (f32::from(value) * shade) as u8)),
            );
            for line in 0..lines {
                pen.write(
                    &mut sign,
                    [30, 30 + 130 * line],
                    &if line == shared_line { shared.clone() } else { self.words(2) },
                );
            }
            sign
        })
    }

    /// Two puzzles or tables on one grid.
    pub fn grids(&mut self) -> [RgbImage; 2] {
        let (count, margin, share) = (self.one_of(&[9, 9, 9, 6, 12]), 20, f64::from(self.number(0.3..0.7)));
        let pitch = 468 / count;
        let mut grid = RgbImage::from_pixel(508, 508, Rgb([250; 3]));
        for line in 0..=count {
            let (at, thickness) = (margin + line * pitch, if line % 3 == 0 { 4 } else { 1 });
            fill(&mut grid, [at, margin], [thickness, 470], [0; 3]);
            fill(&mut grid, [margin, at], [470, thickness], [0; 3]);
        }
        let pen = Pen { colour: [0; 3], ..self.pen(pitch as f32 * 0.7, [250; 3]) };
        [(); 2].map(|()| {
            let mut puzzle = grid.clone();
            for cell in (0..count * count).map(|cell| [cell % count, cell / count]) {
                if self.chance(share) {
                    let digit = self.rng.random_range(1..10).to_string();
                    pen.write(
                        &mut puzzle,
                        [margin + cell[0] * pitch + pitch / 3, margin + cell[1] * pitch + pitch / 6],
                        &digit,
                    );
                }
            }
            puzzle
        })
    }

    /// Two QR codes or barcodes.
    pub fn codes(&mut self) -> [RgbImage; 2] {
        let (is_barcode, side, shared) =
            (self.chance(0.2), self.one_of(&[25, 29, 33, 37]), self.number(0.0..0.6));
        let first: Vec<Vec<_>> = (0..side).map(|_| (0..side).map(|_| self.chance(0.5)).collect()).collect();
        [(); 2].map(|()| match is_barcode {
            true => barcode(self.rng.random()),
            false => self.qr_code(&first, shared),
        })
    }

    /// A code with the fixed patterns of QR, and with a share of the modules of another, as a like address and its padding give.
    fn qr_code(&mut self, other: &[Vec<bool>], shared: f32) -> RgbImage {
        let side = other.len() as i32;
        let (module_px, margin) = (480 / (side as u32 + 4), 2);
        let mut label = RgbImage::from_pixel(
            module_px * (side as u32 + 2 * margin),
            module_px * (side as u32 + 2 * margin),
            Rgb([250; 3]),
        );
        for (x, y) in (0..side * side).map(|index| (index % side, index / side)) {
            let ring = |(u, v): (i32, i32)| (x - u).abs().max((y - v).abs());
            let finder =
                [(3, 3), (side - 4, 3), (3, side - 4)].map(ring).into_iter().min().unwrap_or_default();
            let is_dark = match (finder, ring((side - 7, side - 7))) {
                (..=4, _) => matches!(finder, 0 | 1 | 3),
                (_, alignment @ ..=2) => alignment != 1,
                _ if x == 6 || y == 6 => (x + y) % 2 == 0,
                _ if x as f32 >= side as f32 * (1.0 - shared) => other[y as usize][x as usize],
                _ => self.chance(0.5),
            };
            if is_dark {
                fill(&mut label, [x, y].map(|at| (at as u32 + margin) * module_px), [module_px; 2], [10; 3]);
            }
        }
        label
    }

    /// Two pages of text, or two walls.
    pub fn textures(&mut self) -> [RgbImage; 2] {
        let size_px = self.chance(0.7).then(|| self.rng.random_range(11..50));
        [(); 2].map(|()| {
            size_px.map_or(brick_wall(self.rng.random()), |size_px| text_page(self.rng.random(), size_px))
        })
    }

    /// A mark, a name and a slogan in one colour, on nothing.
    pub fn logo(&mut self) -> RgbaImage {
        let (mut stencil, size_px) = (RgbImage::new(640, 300), self.number(80.0..120.0));
        for _ in 0..2 {
            let mut corners: Vec<_> = (0..5)
                .map(|_| Point::new(self.rng.random_range(25..190), self.rng.random_range(50..230)))
                .collect();
            corners[0].x = 20;
            draw_polygon_mut(&mut stencil, &corners, Rgb([255; 3]));
        }
        let pen = Pen { colour: [255; 3], ..self.pen(size_px, [0; 3]) };
        pen.write(
            &mut stencil,
            [200, 60],
            &format!("{}{}", self.words(1), self.words(1)).chars().take(7).collect::<String>(),
        );
        Pen { size_px: 38.0, ..pen }.write(&mut stencil, [200, 200], &self.words(3));
        let [red, green, blue] = self.colour();
        RgbaImage::from_fn(640, 300, |x, y| Rgba([red, green, blue, stencil.get_pixel(x, y)[0]]))
    }

    /// A logo on a card of some shade on which it shows.
    pub fn printed(&mut self, logo: &RgbaImage) -> RgbImage {
        let [red, green, blue, _] = logo.get_pixel(0, 0).0;
        let ground = if brightness([red, green, blue]) < 200.0 && self.chance(0.4) {
            [250; 3]
        } else {
            self.pen(1.0, [red, green, blue]).colour
        };
        let mut card = RgbaImage::from_pixel(700, 420, Rgba([ground[0], ground[1], ground[2], 255]));
        imageops::overlay(&mut card, logo, 30, 60);
        image::DynamicImage::from(card).into_rgb8()
    }
}
