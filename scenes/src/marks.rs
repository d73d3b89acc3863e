//! What cameras and agencies write over a picture.

use image::{Rgb, RgbImage};
use imageproc::drawing::draw_filled_rect_mut;
use imageproc::rect::Rect;

use crate::text::write;

#[derive(Clone, Copy, Debug)]
pub enum Overlay {
    /// A time at the top and a camera's name at the bottom, in outlined letters.
    Timestamp,
    /// Opaque bars of text that fill the top and bottom sixth.
    InfoBars,
    CentralWatermark,
    TiledWatermark,
}

pub fn overlay(image: &RgbImage, kind: Overlay) -> RgbImage {
    let (width, height) = (image.width() as i32, image.height() as i32);
    let (font, sixth) = (dejavu::sans::bold(), height / 6);
    let mut marked = image.clone();
    match kind {
        Overlay::Timestamp => {
            for ([x, y], text) in
                [([12, 14], "2026-03-14 09:26:53 Sat"), ([width / 3, height - 52], "Gate 4 North CAM-07")]
            {
                for [dx, dy] in [[-2, -2], [2, -2], [-2, 2], [2, 2]] {
                    write(&mut marked, font, 36.0, [x + dx, y + dy], [0; 3], text);
                }
                write(&mut marked, font, 36.0, [x, y], [255; 3], text);
            }
        }
        Overlay::InfoBars => {
            let bars = [
                (0, ["TRAIL CAM 3  17°C 62°F  Battery 84%", "2026/03/14 09:26:53  Moon waxing"]),
                (height - sixth, ["Ridge path, west fork  #00417", "N 47.3769 E 8.5417  IR flash on"]),
            ];
            for (top, lines) in bars {
                draw_filled_rect_mut(
                    &mut marked,
                    Rect::at(0, top).of_size(width as u32, sixth as u32),
                    Rgb([0; 3]),
                );
                for (y, line) in [top + 2, top + sixth / 2].into_iter().zip(lines) {
                    write(&mut marked, font, sixth as f32 * 0.42, [8, y], [255; 3], line);
                }
            }
        }
        Overlay::CentralWatermark => {
            write(&mut marked, font, 72.0, [width / 2 - 250, height / 2 - 36], [255; 3], "© Stock Photo")
        }
        Overlay::TiledWatermark => {
            for (column, row) in (0..15).map(|index| (index % 3, index / 3)) {
                write(
                    &mut marked,
                    font,
                    36.0,
                    [column * width / 3 + row % 2 * 40, 30 + row * height / 5],
                    [255; 3],
                    "© preview",
                );
            }
        }
    }
    if matches!(kind, Overlay::CentralWatermark | Overlay::TiledWatermark) {
        for (mark, &under) in marked.iter_mut().zip(image.iter()) {
            *mark = ((3 * u16::from(*mark) + 2 * u16::from(under)) / 5) as u8;
        }
    }
    marked
}
