//! Pixel formats, read in place, and their brightness and colours.

use serde::{Deserialize, Serialize};

use super::orient::Orientation;
use crate::error::{Result, ensure, error};

/// The most pixels in an image; a 200 MP phone photo is inside it.
pub const MAX_PIXELS: u64 = 1 << 28;

pub(super) fn check_size(width: usize, height: usize) -> Result<()> {
    let pixels = (width as u64).saturating_mul(height as u64);
    ensure!(
        pixels <= MAX_PIXELS,
        Limit,
        "{width} × {height} pixels is past the limit of {MAX_PIXELS} pixels"
    );
    Ok(())
}

/// The layout of pixels of 8 bits a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PixelFormat {
    /// Brightness alone.
    #[serde(alias = "GRAY8")]
    Gray8,
    /// Blue, green and red, as OpenCV has them.
    #[serde(alias = "BGR")]
    Bgr,
    /// Red, green and blue.
    #[serde(alias = "RGB")]
    Rgb,
    /// Blue, green, red and opacity.
    #[serde(alias = "BGRA")]
    Bgra,
    /// Red, green, blue and opacity.
    #[serde(alias = "RGBA")]
    Rgba,
    /// A plane of Y, and one of interleaved U and V.
    #[serde(alias = "NV12")]
    Nv12,
    /// A plane of Y, and one of interleaved V and U.
    #[serde(alias = "NV21")]
    Nv21,
    /// Planes of Y, U and V.
    #[serde(alias = "I420")]
    I420,
    /// Two pixels in four bytes.
    #[serde(alias = "YUYV")]
    Yuyv,
}

impl PixelFormat {
    /// The bytes in one row of each plane.
    pub fn row_bytes(self, width: usize) -> Vec<usize> {
        let pairs = width.div_ceil(2);
        match self {
            Self::Nv12 | Self::Nv21 => vec![width, 2 * pairs],
            Self::I420 => vec![width, pairs, pairs],
            _ => vec![width.saturating_mul(self.pixel_bytes())],
        }
    }

    /// The bytes from one pixel to the next in the first plane.
    pub(super) fn pixel_bytes(self) -> usize {
        match self {
            Self::Gray8 | Self::Nv12 | Self::Nv21 | Self::I420 => 1,
            Self::Yuyv => 2,
            Self::Bgr | Self::Rgb => 3,
            Self::Bgra | Self::Rgba => 4,
        }
    }

    /// The bytes from the first pixel of the first plane to past its last. A stride of 0 means packed rows.
    pub fn span(self, width: usize, height: usize, stride: usize) -> Result<usize> {
        ensure!(
            width > 0 && height > 0,
            Argument,
            "width and height are {width} and {height}; neither may be 0"
        );
        check_size(width, height)?;
        let row = width * self.pixel_bytes();
        ensure!(stride == 0 || stride >= row, Argument, "stride {stride} is less than a row's {row} bytes");
        let span = stride.max(row).checked_mul(height - 1).and_then(|rows| rows.checked_add(row));
        span.filter(|&span| isize::try_from(span).is_ok())
            .ok_or_else(|| error!(Argument, "stride {stride} is too large"))
    }
}

/// An image's first plane, which in every format holds all of its brightness, and perhaps its chroma planes.
#[derive(Clone, Copy, Debug)]
pub struct Pixels<'a> {
    pub(crate) format: PixelFormat,
    pub(crate) width: usize,
    pub(crate) height: usize,
    stride: usize,
    data: &'a [u8],
    /// Without it a YUV image is grey.
    chroma: Option<Chroma<'a>>,
    /// Present for the pixels of a file.
    layout: Option<Layout>,
}

/// How pixels stand for an image of `size`: each for `shrink` × `shrink` of its own, before that is made upright.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub size: [usize; 2],
    pub shrink: usize,
    pub orientation: Orientation,
}

/// The U and V of a whole image.
#[derive(Clone, Copy, Debug)]
struct Chroma<'a> {
    /// Each from its first sample on, with its stride.
    planes: [(&'a [u8], usize); 2],
    /// Samples in a row.
    width: usize,
    /// Where a cropped first plane begins.
    origin: [usize; 2],
}

impl<'a> Pixels<'a> {
    /// `stride` is in bytes; 0 means packed rows.
    pub fn new(
        format: PixelFormat,
        width: usize,
        height: usize,
        stride: usize,
        data: &'a [u8],
    ) -> Result<Self> {
        let span = format.span(width, height, stride)?;
        ensure!(data.len() >= span, Argument, "the pixels need {span} bytes but have {}", data.len());
        let stride = stride.max(width * format.pixel_bytes());
        // A YUYV row of odd width lacks the V of its last pixel, which then takes its neighbour's colour.
        let chroma = (format == PixelFormat::Yuyv && width > 1).then(|| Chroma {
            planes: [(&data[1..], stride), (&data[3..], stride)],
            width: width / 2,
            origin: [0; 2],
        });
        Ok(Self { format, width, height, stride, data, chroma, layout: None })
    }

    /// Adds the planes after the first, each with its stride.
    pub fn with_chroma(self, planes: &[(&'a [u8], usize)]) -> Result<Self> {
        let rows = &self.format.row_bytes(self.width)[1..];
        ensure!(planes.len() == rows.len(), Argument, "{:?} has {} chroma planes", self.format, rows.len());
        let plane = |(&(data, stride), &row): (&(&'a [u8], usize), &usize)| {
            Pixels::new(PixelFormat::Gray8, row, self.height.div_ceil(2), stride, data)
                .map(|plane| (data, plane.stride))
        };
        let planes = match (self.format, &planes.iter().zip(rows).map(plane).collect::<Result<Vec<_>>>()?[..])
        {
            (PixelFormat::Nv12, &[(data, stride)]) => [(data, stride), (&data[1..], stride)],
            (PixelFormat::Nv21, &[(data, stride)]) => [(&data[1..], stride), (data, stride)],
            (_, &[u, v]) => [u, v],
            _ => return Ok(self),
        };
        Ok(Self { chroma: Some(Chroma { planes, width: self.width.div_ceil(2), origin: [0; 2] }), ..self })
    }

    /// The bytes from one chroma sample to the next, and the rows that share them.
    fn chroma_steps(&self) -> [usize; 2] {
        match self.format {
            PixelFormat::Yuyv => [4, 1],
            PixelFormat::I420 => [1, 2],
            _ => [2, 2],
        }
    }

    /// The rows of the planes after the first, without their padding.
    pub(crate) fn chroma_rows(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let row = (self.width.div_ceil(2) - 1) * self.chroma_steps()[0] + 1;
        let height = self.height.div_ceil(2);
        let planes = self
            .chroma
            .filter(|_| self.format != PixelFormat::Yuyv)
            .into_iter()
            .flat_map(|chroma| chroma.planes);
        planes
            .flat_map(move |(data, stride)| data.chunks(stride).take(height).map(move |bytes| &bytes[..row]))
    }

    /// The rows, without their padding.
    fn rows(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let row = self.width * self.format.pixel_bytes();
        self.data.chunks(self.stride).take(self.height).map(move |bytes| &bytes[..row])
    }

    /// The bytes of the rows, in as few pieces as their padding allows.
    pub(crate) fn runs(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let packed = self.stride == self.width * self.format.pixel_bytes();
        let whole = Self { width: self.width * self.height, height: 1, stride: self.data.len(), ..*self };
        if packed { whole.rows() } else { self.rows() }
    }

    pub(super) fn layout(&self) -> Layout {
        self.layout.unwrap_or(Layout {
            size: [self.width, self.height],
            shrink: 1,
            orientation: Orientation::default(),
        })
    }

    #[cfg(feature = "codecs")]
    pub(super) fn laid_out(self, layout: Layout) -> Self {
        Self { layout: Some(layout), ..self }
    }

    pub(super) fn crop(self, [x, y]: [usize; 2], [width, height]: [usize; 2]) -> Self {
        let data = &self.data[y * self.stride + x * self.format.pixel_bytes()..];
        Self {
            width,
            height,
            data,
            chroma: self.chroma.map(|chroma| Chroma { origin: [x, y], ..chroma }),
            ..self
        }
    }

    /// Whether a fourth channel means opacity. Where a caller's is 0 throughout, it is the padding of a BGRX frame.
    pub(super) fn has_opacity(&self) -> bool {
        self.layout.is_some()
            || self.format.pixel_bytes() == 4
                && self.rows().any(|row| row.as_chunks::<4>().0.iter().any(|pixel| pixel[3] != 0))
    }

    /// Whether the pixels are brightness alone.
    pub(super) fn is_grey(&self) -> bool {
        self.format.pixel_bytes() < 3 && self.chroma.is_none()
    }

    /// Writes packed BT.601 brightness. With a `background`, see-through pixels show that shade.
    #[inline(always)]
    pub(super) fn write_luma(&self, background: Option<u8>, luma: &mut [u8]) {
        let bright =
            |r: u8, g: u8, b: u8| (77 * u16::from(r) + 150 * u16::from(g) + 29 * u16::from(b) + 128) >> 8;
        let blend = |value, alpha| blend(value, alpha, background);
        for (row, luma) in self.rows().zip(luma.chunks_exact_mut(self.width)) {
            match self.format {
                PixelFormat::Gray8 | PixelFormat::Nv12 | PixelFormat::Nv21 | PixelFormat::I420 => {
                    luma.copy_from_slice(row);
                }
                PixelFormat::Yuyv => convert(row, luma, |[y, _]| y.into()),
                PixelFormat::Rgb => convert(row, luma, |[r, g, b]| bright(r, g, b)),
                PixelFormat::Bgr => convert(row, luma, |[b, g, r]| bright(r, g, b)),
                PixelFormat::Rgba => convert(row, luma, |[r, g, b, a]| blend(bright(r, g, b), a)),
                PixelFormat::Bgra => convert(row, luma, |[b, g, r, a]| blend(bright(r, g, b), a)),
            }
        }
    }

    /// Writes packed red, green or blue, for `channel` 0, 1 or 2, on such a background.
    #[cfg(any(feature = "codecs", feature = "network"))]
    #[inline(always)]
    pub(super) fn write_channel(&self, channel: usize, background: Option<u8>, plane: &mut [u8]) {
        let (byte, bytes) = (self.byte_of(channel), self.format.pixel_bytes());
        for (y, (row, plane)) in self.rows().zip(plane.chunks_exact_mut(self.width)).enumerate() {
            match (bytes, self.chroma) {
                (3, _) => convert(row, plane, |pixel: [u8; 3]| pixel[byte].into()),
                (4, _) => {
                    convert(row, plane, |pixel: [u8; 4]| blend(pixel[byte].into(), pixel[3], background))
                }
                (_, None) => {
                    plane.iter_mut().zip(row.iter().step_by(bytes)).for_each(|(to, &from)| *to = from)
                }
                (_, Some(chroma)) => {
                    let colour_at = self.yuv_row(chroma, y);
                    plane.iter_mut().enumerate().for_each(|(x, value)| *value = colour_at(x, channel));
                }
            }
        }
    }

    /// Reads some columns of a row of pixels that are not grey. Without `opacity`, all are opaque.
    pub(super) fn read_rgba(&self, y: usize, columns: &[usize], opacity: bool, colours: &mut [[u8; 4]]) {
        let targets = columns.iter().zip(colours);
        if let Some(chroma) = self.chroma {
            let colour_at = self.yuv_row(chroma, y);
            return targets.for_each(|(&x, colour)| {
                *colour = [colour_at(x, 0), colour_at(x, 1), colour_at(x, 2), u8::MAX]
            });
        }
        let (row, bytes) = (&self.data[y * self.stride..], self.format.pixel_bytes());
        for (&x, colour) in targets {
            let pixel = &row[x * bytes..][..bytes];
            let alpha = pixel.get(3).filter(|_| opacity).map_or(u8::MAX, |&alpha| alpha);
            *colour = [pixel[self.byte_of(0)], pixel[1], pixel[self.byte_of(2)], alpha];
        }
    }

    /// Where red, green or blue lies in a packed pixel.
    fn byte_of(&self, channel: usize) -> usize {
        if matches!(self.format, PixelFormat::Bgr | PixelFormat::Bgra) { 2 - channel } else { channel }
    }

    /// What gives red, green or blue at a column of a row of YUV, which is BT.601 in the video range.
    #[inline(always)]
    fn yuv_row(
        &self,
        Chroma { planes, width, origin: [left, top] }: Chroma<'a>,
        y: usize,
    ) -> impl Fn(usize, usize) -> u8 {
        let [step, sharing] = self.chroma_steps();
        let (row, bytes) = (&self.data[y * self.stride..], self.format.pixel_bytes());
        let [u, v] = planes.map(|(data, stride)| &data[(top + y) / sharing * stride..]);
        #[inline(always)]
        move |x, channel| {
            let [by_u, by_v] = [[0, 409], [-100, -208], [516, 0]][channel];
            let at = ((left + x) / 2).min(width - 1) * step;
            let tint = by_u * (i32::from(u[at]) - 128) + by_v * (i32::from(v[at]) - 128);
            ((298 * (i32::from(row[x * bytes]) - 16).max(0) + tint + 128) >> 8).clamp(0, 255) as u8
        }
    }
}

#[inline(always)]
fn blend(value: u16, alpha: u8, background: Option<u8>) -> u16 {
    let alpha = if background.is_some() { u16::from(alpha) } else { 255 };
    (value * alpha + u16::from(background.unwrap_or(0)) * (255 - alpha) + 127) / 255
}

#[inline(always)]
fn convert<const N: usize>(row: &[u8], luma: &mut [u8], brightness: impl Fn([u8; N]) -> u16) {
    for (luma, &pixel) in luma.iter_mut().zip(row.as_chunks::<N>().0) {
        *luma = brightness(pixel) as u8;
    }
}
