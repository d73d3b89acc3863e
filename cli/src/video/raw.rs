//! Y4M: raw frames after a line of text.

use std::cell::Cell;
use std::io::Read;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail};
use hz_rerank::image::{Image, PixelFormat, Pixels, Source};

use super::Video;

pub const MAGIC: &[u8] = b"YUV4MPEG2";
pub const NOT_Y4M: &str = "not a Y4M video; pipe it in by `ffmpeg -i VIDEO -pix_fmt yuv420p -f yuv4mpegpipe - | hz track GALLERY -`";
/// For a video that names none.
const USUAL_RATE: f64 = 25.0;

/// Counts the bytes that are read, since the decoder takes a frame that breaks off for the end.
struct Counting<R>(R, Rc<Cell<usize>>);

impl<R: Read> Read for Counting<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer).inspect(|count| self.1.update(|total| total + count))
    }
}

pub struct Raw<R: Read> {
    decoder: y4m::Decoder<Counting<R>>,
    bytes_read: Rc<Cell<usize>>,
    frames: u32,
    /// The last frame as 8-bit 4:2:0.
    planes: [Vec<u8>; 3],
}

impl<R: Read> Raw<R> {
    pub fn new(input: R) -> Result<Self> {
        let bytes_read = Rc::<Cell<_>>::default();
        let decoder = y4m::decode(Counting(input, bytes_read.clone())).map_err(|error| match error {
            y4m::Error::UnknownColorspace => {
                anyhow!("its pixel format is not supported; give ffmpeg -pix_fmt yuv420p")
            }
            y4m::Error::OutOfMemory => anyhow!("its frames are past the limit of 1 GiB"),
            y4m::Error::IoError(cause) => cause.into(),
            _ if bytes_read.get() == 0 => anyhow!("the video is empty"),
            _ => anyhow!(NOT_Y4M),
        })?;
        PixelFormat::I420.span(decoder.get_width(), decoder.get_height(), 0)?;
        Ok(Self { decoder, bytes_read, frames: 0, planes: Default::default() })
    }
}

impl<R: Read> Video for Raw<R> {
    fn next(&mut self) -> Result<Option<(Image<'_>, f64)>> {
        let Self { decoder, bytes_read, frames, planes } = self;
        let (width, height, bits) = (decoder.get_width(), decoder.get_height(), decoder.get_bit_depth());
        let rate = decoder.get_framerate().num as f64 / decoder.get_framerate().den as f64;
        bytes_read.set(0);
        let frame = match decoder.read_frame() {
            Ok(frame) => frame,
            Err(y4m::Error::EOF) if bytes_read.get() == 0 => return Ok(None),
            Err(y4m::Error::EOF) => bail!("the video breaks off"),
            Err(y4m::Error::IoError(cause)) => return Err(cause.into()),
            Err(_) => bail!("the video is corrupt: a frame does not begin where it should"),
        };
        let (halves, bytes) = ([width, height].map(|side| side.div_ceil(2)), bits.div_ceil(8));
        let given = [frame.get_y_plane(), frame.get_u_plane(), frame.get_v_plane()];
        for ((given, plane), [columns, rows]) in
            given.into_iter().zip(&mut *planes).zip([[width, height], halves, halves])
        {
            plane.clear();
            if given.len() <= columns * rows {
                plane.extend_from_slice(given);
                continue;
            }
            // Of 4:4:4 every other row and column is taken, and of 4:2:2 every other row.
            let stride =
                if given.len() == columns * rows * bytes { columns * bytes } else { given.len() / height };
            let (row_step, step) =
                ((given.len() / stride).div_ceil(rows), (stride / bytes).div_ceil(columns) * bytes);
            let level = |sample: &[u8]| {
                if bytes == 1 {
                    sample[0]
                } else {
                    (u16::from_le_bytes([sample[0], sample[1]]) >> (bits - 8)) as u8
                }
            };
            given.chunks(stride).step_by(row_step).for_each(|row| plane.extend(row.chunks(step).map(level)));
        }
        let luma = Pixels::new(PixelFormat::I420, width, height, 0, &planes[0])?;
        let pixels =
            if planes[1].is_empty() { luma } else { luma.with_chroma(&[(&planes[1], 0), (&planes[2], 0)])? };
        *frames += 1;
        Ok(Some((
            Source::Pixels(pixels).into(),
            f64::from(*frames - 1) / if rate.is_normal() { rate } else { USUAL_RATE },
        )))
    }
}
