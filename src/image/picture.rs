//! The small picture that features carry, so that two images can be compared once they are aligned.

use super::crop::Crop;
use crate::error::Result;

/// Each side of a picture's luma has at least so many pixels, which holds a compared patch at half the size too.
pub(crate) const MIN_PICTURE_SIDE: usize = 24;
/// A chroma pixel is the mean of so many samples across and down.
const SAMPLES: usize = 3;
/// Levels added to each channel, so that the noise of dark pixels makes no colour.
const DARK_LEVELS: f32 = 12.0;
/// The stored value of grey, and what a chromaticity of 1 adds to it.
pub(crate) const NEUTRAL_CHROMA: f32 = 128.0;
/// An image is grey, though it may be tinted as a sepia print or an infrared frame is, if its chroma is this near to neutral and
/// varies this little.
const MAX_TINT: f32 = 24.0;
const MAX_GREY_DEVIATION: f32 = 2.5;
/// So is one whose brightness spans fewer levels than the first of these and stays above the second, since haze washes colours out.
const HAZE_LEVELS: [u8; 2] = [32, 96];
/// What see-through pixels show unless black or white sets the artwork off better.
pub(super) const MID_GREY: u8 = 128;
/// Artwork that differs from its background by so many levels gains nothing by more.
const AMPLE_CONTRAST: u8 = 64;

/// Packed rows of one channel.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plane {
    pub pixels: Vec<u8>,
    pub size: [usize; 2],
}

impl Plane {
    /// The means of 2 × 2 pixels. An odd last row or column is left out.
    #[inline(always)]
    pub fn halved(&self) -> Self {
        let size @ [width, height] = self.size.map(|side| side / 2);
        let mut pixels = vec![0; width * height];
        for (row, rows) in pixels.chunks_exact_mut(width).zip(self.pixels.chunks_exact(2 * self.size[0])) {
            let (above, below) = rows.split_at(self.size[0]);
            for (pixel, (&[a, b], &[c, d])) in
                row.iter_mut().zip(above.as_chunks().0.iter().zip(below.as_chunks().0))
            {
                *pixel = ((u16::from(a) + u16::from(b) + u16::from(c) + u16::from(d) + 2) / 4) as u8;
            }
        }
        Self { pixels, size }
    }

    fn cropped(&self, [x, y]: [usize; 2], size: [usize; 2]) -> Self {
        let rows = self.pixels.chunks(self.size[0]).skip(y).take(size[1]);
        Self { pixels: rows.map(|row| &row[x..][..size[0]]).collect::<Vec<_>>().concat(), size }
    }

    fn mirrored(&self) -> Self {
        let pixels = self.pixels.chunks(self.size[0]).flat_map(|row| row.iter().rev().copied());
        Self { pixels: pixels.collect(), size: self.size }
    }
}

/// What a picture has beside its luma, in planes of half the width and height.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tints {
    /// (R − G) / (R + G) and (B − G) / (B + G), to which a change of white balance adds about a constant and a change
    /// of brightness nothing. A grey image has none.
    pub chroma: Option<[Plane; 2]>,
    /// Only an image with see-through parts has it.
    pub opacity: Option<Plane>,
}

/// It covers the same part of the caller's image as its features.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Picture {
    pub luma: Plane,
    pub tints: Tints,
}

impl Picture {
    /// An even width and height of about this area, in the proportions of an image.
    pub fn size_for(pixels: f64, [width, height]: [usize; 2]) -> [usize; 2] {
        let scale = (pixels / (width * height) as f64).sqrt();
        [width, height].map(|side| (2 * (side as f64 * scale / 2.0).round() as usize).max(MIN_PICTURE_SIDE))
    }

    /// The luma, and then the planes of the tints.
    pub fn planes(&self) -> impl Iterator<Item = &Plane> {
        [&self.luma].into_iter().chain(self.tints.chroma.iter().flatten()).chain(&self.tints.opacity)
    }

    /// The part from this corner on. The corner and the size are even.
    pub fn cropped(&self, corner: [usize; 2], size: [usize; 2]) -> Self {
        let [half_corner, half_size] = [corner, size].map(|pair| pair.map(|value| value / 2));
        Self {
            luma: self.luma.cropped(corner, size),
            tints: self.tints.map(|plane| plane.cropped(half_corner, half_size)),
        }
    }

    /// With left and right exchanged.
    pub fn mirrored(&self) -> Self {
        Self { luma: self.luma.mirrored(), tints: self.tints.map(Plane::mirrored) }
    }

    /// The picture at half the size, unless a plane would be too small to interpolate.
    #[inline(always)]
    pub fn halved(&self) -> Option<Self> {
        if self.luma.size.iter().any(|&side| side < 8) {
            return None;
        }
        let mut tints = Tints::default();
        if let Some([red, blue]) = &self.tints.chroma {
            tints.chroma = Some([red.halved(), blue.halved()]);
        }
        tints.opacity = self.tints.opacity.as_ref().map(Plane::halved);
        Some(Self { luma: self.luma.halved(), tints })
    }
}

impl Tints {
    fn map(&self, change: impl Fn(&Plane) -> Plane) -> Self {
        Self {
            chroma: self.chroma.as_ref().map(|planes| planes.each_ref().map(&change)),
            opacity: self.opacity.as_ref().map(change),
        }
    }

    /// The tints of an image at this upright size, and the shade on which its see-through parts show best.
    pub(super) fn of(crop: &Crop, size: [usize; 2]) -> Result<(Self, u8)> {
        if crop.pixels.is_grey() {
            return Ok((Self::default(), MID_GREY));
        }
        let stored @ [width, height] = crop.orientation.axes(size);
        let flips = crop.orientation.axes(crop.orientation.flip);
        let [columns, rows] =
            [0, 1].map(|axis| sampled(SAMPLES * stored[axis], crop.size()[axis], flips[axis]));
        let mut planes = [(); 3].map(|()| Vec::with_capacity(width * height));
        let mut contrasts = [(MID_GREY, 0u64), (0, 0), (u8::MAX, 0)];
        let (mut darkest, mut brightest) = (u8::MAX, 0);
        let mut samples = vec![[0; 4]; columns.len()];
        for rows in rows.chunks(SAMPLES) {
            // Red, green and blue times the opacity, and the opacity.
            let mut sums = vec![[0u32; 4]; width];
            for &row in rows {
                crop.pixels.read_rgba(row, &columns, crop.opacity, &mut samples);
                for (sum, samples) in sums.iter_mut().zip(samples.as_chunks::<SAMPLES>().0) {
                    for sample in samples {
                        let [red, green, blue, opacity] = sample.map(u32::from);
                        *sum = [
                            sum[0] + red * opacity,
                            sum[1] + green * opacity,
                            sum[2] + blue * opacity,
                            sum[3] + opacity,
                        ];
                    }
                }
            }
            for [red, green, blue, opacity] in sums {
                let dark = DARK_LEVELS * opacity.max(1) as f32;
                for (plane, channel) in planes.iter_mut().zip([red, blue]) {
                    let chromaticity =
                        (channel as f32 - green as f32) / ((channel + green) as f32 + 2.0 * dark);
                    plane.push((NEUTRAL_CHROMA * (1.0 + chromaticity) + 0.5) as u8);
                }
                planes[2].push((opacity / (SAMPLES * SAMPLES) as u32) as u8);
                let brightness = ((red + 2 * green + blue) / (4 * opacity.max(1))) as u8;
                (darkest, brightest) = (darkest.min(brightness), brightest.max(brightness));
                for (shade, contrast) in &mut contrasts {
                    *contrast +=
                        u64::from(u32::from(brightness.abs_diff(*shade).min(AMPLE_CONTRAST)) * opacity);
                }
            }
        }
        let is_hazy = brightest - darkest < HAZE_LEVELS[0] && darkest > HAZE_LEVELS[1];
        let has_colour = !is_hazy && !is_monochrome(&planes[..2]);
        let is_see_through = planes[2].iter().any(|&opacity| opacity < u8::MAX / 2);
        let [red, blue, opacity] =
            planes.map(|pixels| crop.orientation.apply(pixels, stored).map(|pixels| Plane { pixels, size }));
        let tints =
            Self { chroma: has_colour.then_some([red?, blue?]), opacity: is_see_through.then_some(opacity?) };
        let best = contrasts.into_iter().reduce(|best, other| if other.1 > best.1 { other } else { best });
        Ok((tints, best.filter(|_| is_see_through).map_or(MID_GREY, |(shade, _)| shade)))
    }
}

/// So many evenly spaced pixels along a stored side. They are the same pixels of the upright image, however that is stored.
fn sampled(count: usize, side: usize, is_flipped: bool) -> Vec<usize> {
    let places = (0..count as u64).map(|index| ((2 * index + 1) * side as u64 / (2 * count as u64)) as usize);
    if is_flipped { places.rev().map(|place| side - 1 - place).collect() } else { places.collect() }
}

fn is_monochrome(chroma: &[Vec<u8>]) -> bool {
    let mut variance = 0.0;
    let is_faint = chroma.iter().all(|plane| {
        let mean_of = |power: u32| {
            plane.iter().map(|&value| u64::from(value).pow(power)).sum::<u64>() as f64 / plane.len() as f64
        };
        variance += (mean_of(2) - mean_of(1).powi(2)) as f32;
        (mean_of(1) as f32 - NEUTRAL_CHROMA).abs() <= MAX_TINT
    });
    is_faint && variance <= MAX_GREY_DEVIATION.powi(2)
}
