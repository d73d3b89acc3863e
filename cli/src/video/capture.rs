//! Video files and cameras, through OpenCV.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use hz_rerank::image::Image;
use opencv::prelude::*;
use opencv::videoio::{CAP_ANY, CAP_PROP_FPS, CAP_PROP_POS_MSEC, VideoCapture};

use super::{Video, camera_of};

pub struct Capture {
    capture: VideoCapture,
    frame: Mat,
    /// When a camera was opened.
    start: Option<Instant>,
    /// The time of the last frame.
    seconds: Option<f64>,
}

impl Capture {
    pub fn new(source: &Path) -> Result<Self> {
        let name = source.to_str().context("OpenCV cannot open a name that is not UTF-8")?;
        let camera = camera_of(source).map(str::parse).transpose().context("a camera is camera:NUMBER")?;
        let capture = camera.map_or_else(
            || VideoCapture::from_file(name, CAP_ANY),
            |number| VideoCapture::new(number, CAP_ANY),
        )?;
        ensure!(capture.is_opened()?, "OpenCV cannot open it as a video or a camera");
        Ok(Self { capture, frame: Mat::default(), start: camera.map(|_| Instant::now()), seconds: None })
    }
}

impl Video for Capture {
    fn next(&mut self) -> Result<Option<(Image<'_>, f64)>> {
        if !self.capture.read(&mut self.frame)? {
            return Ok(None);
        }
        let (stamp, rate) = (self.capture.get(CAP_PROP_POS_MSEC)? / 1e3, self.capture.get(CAP_PROP_FPS)?);
        let seconds = match (self.start, self.seconds) {
            (Some(start), _) => start.elapsed().as_secs_f64(),
            // A decoder gives 0 for the frames that it flushes at the end.
            (_, Some(last)) if stamp <= last => last + rate.max(1.0).recip(),
            _ => stamp.max(0.0),
        };
        Ok(Some((Image::of_mat(&self.frame)?, *self.seconds.insert(seconds))))
    }
}
