//! `hz search` on a video file or a camera: what is recognised, and when.

use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use hz_rerank::image::Image;
use hz_rerank::{Entry, Found, Gallery};
use opencv::prelude::*;
use opencv::videoio::{CAP_ANY, CAP_PROP_FPS, CAP_PROP_FRAME_COUNT, CAP_PROP_POS_MSEC, VideoCapture};
use serde::Serialize;

use crate::output::{Name, Output};
use crate::progress;

/// An object that is missed for less than this, as in a blurred frame, is still in view.
const GAP_SECONDS: f64 = 1.0;

/// A time in which one entry was the best verified result.
#[derive(Serialize)]
struct Sighting {
    id: Name,
    label: Option<Name>,
    /// Seconds from the start, of its first and last frames.
    from: f64,
    to: f64,
    /// The highest.
    similarity: f32,
}

/// `camera:N` is a camera. A sighting is printed when it ends, as one line.
pub fn run(gallery: &Gallery, output: Output, source: &Path, every: f64) -> Result<()> {
    let name = source.to_str().context("OpenCV cannot open a name that is not UTF-8")?;
    let camera =
        name.strip_prefix("camera:").map(str::parse).transpose().context("a camera is camera:NUMBER")?;
    ensure!(camera.is_some() || source.exists(), "{}: no such file", Name::of(source));
    let mut capture = camera.map_or_else(
        || VideoCapture::from_file(name, CAP_ANY),
        |number| VideoCapture::new(number, CAP_ANY),
    )?;
    ensure!(capture.is_opened()?, "{}: OpenCV cannot open it as a video or a camera", Name::of(source));
    let bar = progress::bar("watching", capture.get(CAP_PROP_FRAME_COUNT)? as usize);
    let print = |sighting: Sighting| {
        let Sighting { id, label, from, to, similarity } = &sighting;
        let text =
            format!("{from:8.2} to {to:8.2} s  {similarity:.3}  {}  {id}", label.clone().unwrap_or_default());
        let line = if output.json { serde_json::to_string(&sighting)? } else { text };
        bar.suspend(|| writeln!(std::io::stdout(), "{line}").map_err(anyhow::Error::from))
    };
    let mut frame = Mat::default();
    let mut open = None::<(Vec<u8>, Sighting)>;
    let mut due = 0.0;
    let start = Instant::now();
    let (mut frames, rate) = (0.0, capture.get(CAP_PROP_FPS)?);
    while capture.grab()? {
        // A decoder gives 0 for the frames that it flushes at the end.
        let stamp = Some(capture.get(CAP_PROP_POS_MSEC)? / 1e3)
            .filter(|&stamp| stamp > 0.0)
            .unwrap_or(frames / rate.max(1e-3));
        let now = if camera.is_some() { start.elapsed().as_secs_f64() } else { stamp };
        frames += 1.0;
        bar.inc(1);
        if now + 1e-6 < due || !capture.retrieve(&mut frame, 0)? {
            continue;
        }
        due = now + every;
        let best = gallery.search(&[Entry::Image(Image::of_mat(&frame)?)], 1)?.concat().pop();
        let best = best.filter(|found| found.hit.is_verified());
        let has_ended = |(id, seen): &mut (Vec<u8>, Sighting)| {
            best.as_ref().map_or(now - seen.to > GAP_SECONDS, |found| found.item.id != *id)
        };
        open.take_if(has_ended).map_or(Ok(()), |(_, seen)| print(seen))?;
        if let Some(Found { item, hit }) = best {
            let id = Name::new(&item.id);
            let label = item.label.as_deref().map(Name::new);
            let (_, seen) = open.get_or_insert((
                item.id.clone(),
                Sighting { id, label, from: now, to: now, similarity: 0.0 },
            ));
            (seen.to, seen.similarity) = (now, seen.similarity.max(hit.similarity));
        }
    }
    ensure!(frames > 0.0, "{}: it has no frames that OpenCV can read", Name::of(source));
    open.map_or(Ok(()), |(_, seen)| print(seen))
}
