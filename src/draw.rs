//! Pictures that show why two images match, or do not, and where objects are.

use std::io::Cursor;

use image::{ImageFormat, Rgb, RgbImage, imageops};
use imageproc::drawing::{draw_antialiased_line_segment_mut, draw_filled_circle_mut, draw_filled_rect_mut};
use imageproc::pixelops::interpolate;
use imageproc::rect::Rect;

use crate::error::{Error, Result, error};
use crate::features::Features;
use crate::geometry::Outline;
use crate::image::{Colour, Extent, Image};
use crate::objects::Object;
use crate::runtime::workers::Workers;
use crate::simd::Cpu;
use crate::verify::{Difference, PairReport};

/// The text chunk, a keyword and its value, by which a picture is known as one that a later one may replace.
pub(crate) const PNG_MARK: [&str; 2] = ["Software", "hz-rerank"];
const GAP_PX: u32 = 12;
/// More lines would hide the images.
const MAX_LINES: usize = 80;
const BACKGROUND: Rgb<u8> = Rgb([32, 32, 36]);
const VERIFIED: Rgb<u8> = Rgb([40, 230, 90]);
const UNVERIFIED: Rgb<u8> = Rgb([255, 80, 70]);
const OUTLINE: Rgb<u8> = Rgb([255, 210, 0]);
const OTHER_CONTENT: Rgb<u8> = Rgb([255, 0, 0]);
const OTHER_COLOUR: Rgb<u8> = Rgb([255, 0, 255]);
const PALETTE: [Rgb<u8>; 7] = [
    VERIFIED,
    OUTLINE,
    Rgb([80, 200, 255]),
    Rgb([255, 130, 220]),
    Rgb([255, 150, 60]),
    Rgb([240; 3]),
    Rgb([180, 160, 255]),
];
const MAX_NAME_LINES: u32 = 3;
/// The caption's height, and the side of a dot of its letters, which are 8 dots wide and high.
const CAPTION_PX: u32 = 32;
const DOT_PX: u32 = 2;

/// A part of the caller's image, as so many pixels across and down.
#[derive(Clone, Copy)]
pub struct Window {
    /// The part of the caller's image that it shows.
    pub extent: Extent,
    /// Its width and height, in its own pixels.
    pub size: [u32; 2],
}

/// From one pixel to another.
pub type Line = [[i32; 2]; 2];

impl Window {
    /// The pixel of a point of the caller's image, kept within reach so that no line is endless.
    fn place(&self, point: [f64; 2]) -> [i32; 2] {
        [0, 1].map(|axis| {
            let (start, length) = self.extent.along(axis);
            ((point[axis] + 0.5 - f64::from(start)) / f64::from(length) * f64::from(self.size[axis]))
                .floor()
                .clamp(-1e4, 1e4) as i32
        })
    }
}

/// An upright image at a size to look at.
pub struct Thumbnail {
    pixels: RgbImage,
    extent: Extent,
}

impl Thumbnail {
    pub(crate) fn of_image(cpu: Cpu, image: &Image, longer_side: u32) -> Result<Self> {
        let colour = Colour::new(cpu, Workers::INLINE, image, |width, height| {
            f64::from(longer_side) / width.max(height)
        })?;
        let mut thumbnail = Self::blank(colour.extent, longer_side);
        let size = <[u32; 2]>::from(thumbnail.pixels.dimensions()).map(|side| side as usize);
        for (channel, plane) in colour.resized(Workers::INLINE, size)?.planes.into_iter().enumerate() {
            thumbnail.pixels.pixels_mut().zip(plane).for_each(|(pixel, value)| pixel[channel] = value);
        }
        Ok(thumbnail)
    }

    /// For want of pixels, the keypoints.
    pub(crate) fn of_features(features: &Features, longer_side: u32) -> Self {
        let mut thumbnail = Self::blank(features.extent, longer_side);
        for keypoint in &features.keypoints {
            let centre = thumbnail.window().place(keypoint.point().map(f64::from)).into();
            draw_filled_circle_mut(&mut thumbnail.pixels, centre, 1, Rgb([190; 3]));
        }
        thumbnail
    }

    fn blank(extent: Extent, longer_side: u32) -> Self {
        let share = |side: f32| (side / extent.longer_side() * longer_side as f32).round() as u32;
        let [width, height] = [extent.width, extent.height].map(|side| share(side).clamp(1, longer_side));
        Self { pixels: RgbImage::from_pixel(width, height, Rgb([80; 3])), extent }
    }

    /// The part that it shows, and how large.
    pub fn window(&self) -> Window {
        Window { extent: self.extent, size: self.pixels.dimensions().into() }
    }

    /// The bytes of a JPEG file.
    pub fn to_jpeg(&self) -> Result<Vec<u8>> {
        let mut bytes = Cursor::new(Vec::new());
        self.pixels.write_to(&mut bytes, ImageFormat::Jpeg).map_err(unencodable)?;
        Ok(bytes.into_inner())
    }
}

/// The bytes of a PNG file, which is marked as a match picture.
pub fn to_png(picture: &RgbImage) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, picture.width(), picture.height());
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    let [keyword, text] = PNG_MARK;
    encoder.add_text_chunk(keyword.into(), text.into()).map_err(unencodable)?;
    let mut writer = encoder.write_header().map_err(unencodable)?;
    writer.write_image_data(picture).and_then(|()| writer.finish()).map_err(unencodable)?;
    Ok(bytes)
}

fn unencodable(cause: impl std::fmt::Display) -> Error {
    error!(Internal, "cannot encode the picture: {cause}")
}

/// The found outlines in the query and in the gallery image: the frame of each as it lies in the other,
/// cut to what that shows.
pub fn outlines(report: &PairReport, windows: [Window; 2]) -> [Vec<Line>; 2] {
    // An edge is walked in steps, since perspective may send part of it out of sight or behind the camera.
    const STEPS: u16 = 400;
    let maps = [report.transform.and_then(|transform| transform.inverse()), report.transform];
    [0, 1].map(|side| {
        let (Some(map), Some(inlier)) = (maps[side], report.points.first()) else { return Vec::new() };
        let (Outline([a, b, c, d]), shown) = (Outline::of(windows[1 - side].extent), windows[side]);
        let corners = [a, b, c, d, a];
        let visible = |edge: &[[f32; 2]]| {
            let at = |step: u16| {
                let point = [0, 1].map(|axis| {
                    edge[0][axis] + (edge[1][axis] - edge[0][axis]) * f32::from(step) / f32::from(STEPS)
                });
                let pixel = shown.place(map.apply(point));
                let is_inside =
                    [0, 1].iter().all(|&axis| (-1..=shown.size[axis] as i32).contains(&pixel[axis]));
                (is_inside && map.depth(point) * map.depth(inlier[1 - side]) > 0.0).then_some(pixel)
            };
            Some([(0..=STEPS).find_map(at)?, (0..=STEPS).rev().find_map(at)?])
        };
        corners.windows(2).filter_map(visible).collect()
    })
}

/// An even sample of the inliers, each from its pixel in the query's window to that in the other.
pub fn inlier_lines(report: &PairReport, windows: [Window; 2]) -> Vec<Line> {
    let sample = report.points.iter().step_by(report.points.len().div_ceil(MAX_LINES).max(1));
    sample.map(|points| [0, 1].map(|side| windows[side].place(points[side].map(f64::from)))).collect()
}

/// The query beside the gallery image, over the verdict in words. The outlines are yellow, and the inliers green, or red if
/// they do not verify the pair. Where the images differ they are hatched: in magenta for colour, and otherwise in red.
pub(crate) fn pair(report: &PairReport, sides: [&Thumbnail; 2]) -> RgbImage {
    let [left, right] = sides.map(|side| &side.pixels);
    let height = left.height().max(right.height());
    let caption = match report.refusal {
        Some(refusal) => format!("not verified: {refusal}"),
        None => format!("verified: similarity {:.3}", report.similarity),
    };
    let width = (left.width() + GAP_PX + right.width()).max((caption.len() as u32 + 1) * 8 * DOT_PX);
    let mut picture = RgbImage::from_pixel(width, height + CAPTION_PX, BACKGROUND);
    let origins = [[0, (height - left.height()) / 2], [left.width() + GAP_PX, (height - right.height()) / 2]];
    for (side, [x, y]) in origins.into_iter().enumerate() {
        imageops::replace(&mut picture, &hatched(sides[side], side, &report.differences), x.into(), y.into());
    }
    let on = |side: usize, [x, y]: [i32; 2]| (x + origins[side][0] as i32, y + origins[side][1] as i32);
    let windows = sides.map(Thumbnail::window);
    for (side, lines) in outlines(report, windows).into_iter().enumerate() {
        lines.into_iter().for_each(|line| draw_thick(&mut picture, line.map(|end| on(side, end)), OUTLINE));
    }
    let colour = if report.is_verified() { VERIFIED } else { UNVERIFIED };
    for [from, to] in inlier_lines(report, windows) {
        let ends = [on(0, from), on(1, to)];
        draw_antialiased_line_segment_mut(&mut picture, ends[0], ends[1], colour, |line, under, share| {
            interpolate(line, under, 0.7 * share)
        });
        ends.into_iter().for_each(|end| draw_filled_circle_mut(&mut picture, end, 2, colour));
    }
    write(&mut picture, [4 * DOT_PX, height + (CAPTION_PX - 8 * DOT_PX) / 2], &caption, colour, DOT_PX);
    picture
}

/// A photo with each object's outline and name. Objects of one name have one colour.
pub(crate) fn objects(photo: Thumbnail, objects: &[(&Object, String)]) -> RgbImage {
    let (window, mut picture) = (photo.window(), photo.pixels);
    let colour_of = |name: &String| {
        PALETTE[objects.iter().position(|(_, first)| first == name).unwrap_or_default() % PALETTE.len()]
    };
    let corners_of = |object: &Object| object.outline.0.map(|corner| window.place(corner.map(f64::from)));
    for (object, name) in objects {
        let corners = corners_of(object);
        (0..4).for_each(|at| {
            draw_thick(&mut picture, [at, (at + 1) % 4].map(|at| corners[at].into()), colour_of(name))
        });
    }
    for (object, name) in objects {
        let [[left, right], [top, _]] = [0, 1].map(|axis| {
            let along =
                corners_of(object).map(|corner| corner[axis].clamp(0, window.size[axis] as i32) as u32);
            [along.into_iter().fold(u32::MAX, u32::min), along.into_iter().fold(0, u32::max)]
        });
        let letters: Vec<_> = name
            .chars()
            .map(|letter| if letter.is_ascii_graphic() || letter == ' ' { letter } else { '?' })
            .collect();
        let dot_px = ((right - left) / (8 * letters.len().max(1) as u32)).clamp(1, DOT_PX);
        // A long name is broken into lines as wide as its object.
        for (row, line) in
            (0..MAX_NAME_LINES).zip(letters.chunks(((right - left) / (8 * dot_px)).max(4) as usize))
        {
            let y = top + row * 10 * dot_px;
            let strip =
                Rect::at(left as i32, y as i32).of_size((8 * line.len() as u32 + 2) * dot_px, 10 * dot_px);
            draw_filled_rect_mut(&mut picture, strip, colour_of(name));
            write(&mut picture, [left + dot_px, y + dot_px], &String::from_iter(line), BACKGROUND, dot_px);
        }
    }
    picture
}

fn draw_thick(picture: &mut RgbImage, [from, to]: [(i32, i32); 2], colour: Rgb<u8>) {
    for (x, y) in [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)] {
        draw_antialiased_line_segment_mut(
            picture,
            (from.0 + x, from.1 + y),
            (to.0 + x, to.1 + y),
            colour,
            interpolate,
        );
    }
}

/// The thumbnail of the query, for `side` 0, or of the gallery image, with stripes over the differences.
fn hatched(thumbnail: &Thumbnail, side: usize, differences: &[Difference]) -> RgbImage {
    let (mut pixels, window) = (thumbnail.pixels.clone(), thumbnail.window());
    for Difference { centres, sides_px, is_in_colour } in differences {
        let corner =
            |sign: f32| window.place(centres[side].map(|at| f64::from(at + sign * sides_px[side] / 2.0)));
        let ([left, top], [right, bottom]) = (corner(-1.0), corner(1.0));
        let along =
            |low: i32, high: i32, axis: usize| low.max(0) as u32..(high.max(0) as u32).min(window.size[axis]);
        for (x, y) in along(top, bottom, 1).flat_map(|y| along(left, right, 0).map(move |x| (x, y))) {
            if (x + y) % 8 < 3 {
                pixels.put_pixel(x, y, if *is_in_colour { OTHER_COLOUR } else { OTHER_CONTENT });
            }
        }
    }
    pixels
}

/// `text` is ASCII.
fn write(picture: &mut RgbImage, [left, top]: [u32; 2], text: &str, colour: Rgb<u8>, dot_px: u32) {
    for (place, letter) in (0..).zip(text.bytes()) {
        let rows = font8x8::legacy::BASIC_LEGACY[usize::from(letter)];
        for (x, y) in (0..64).map(|dot| (dot % 8, dot / 8)).filter(|&(x, y)| rows[y as usize] >> x & 1 == 1) {
            let [x, y] = [left + (8 * place + x) * dot_px, top + y * dot_px].map(|at| at as i32);
            draw_filled_rect_mut(picture, Rect::at(x, y).of_size(dot_px, dot_px), colour);
        }
    }
}
