//! `hz track`: objects through a video.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hz_rerank::objects::{Track, TrackState};
use hz_rerank::{Entry, Tracker};
use serde::Serialize;

use crate::output::{Failure, Identity, Name, Output, SomeFailed};
use crate::settings::Settings;
use crate::{galleries, locate, progress, video};

/// Follows the gallery's objects through a video, and says when each appears and goes
///
/// The video is Y4M, which ffmpeg makes of any other. Built with the feature opencv, it may also be any file that
/// OpenCV reads, or camera:N.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hz track products/ clip.y4m --json\n  ffmpeg -v error -i clip.mp4 -pix_fmt yuv420p -f yuv4mpegpipe - | hz track products.hz -"
)]
pub struct Args {
    /// A gallery file, an export, or a folder of images
    gallery: PathBuf,
    /// A Y4M file, or - for standard input
    video: PathBuf,
    /// Prints a line of JSON for each frame as it comes, with its objects' outlines
    #[arg(long)]
    frames: bool,
}

#[derive(Serialize)]
struct Report {
    appearances: Vec<Appearance>,
    failed: Vec<Failure>,
}

#[derive(Serialize)]
struct Appearance {
    track: u64,
    #[serde(flatten)]
    entry: Identity,
    first_frame: u64,
    last_frame: u64,
    first_seconds: f64,
    last_seconds: f64,
    /// The highest.
    similarity: f32,
}

impl Appearance {
    fn of(
        Track {
            number,
            object,
            frames: [first_frame, last_frame],
            seconds: [first_seconds, last_seconds],
            ..
        }: Track,
    ) -> Self {
        let entry = Identity::new(&object.item, &object.data);
        Self {
            track: number,
            entry,
            first_frame,
            last_frame,
            first_seconds,
            last_seconds,
            similarity: object.similarity,
        }
    }
}

#[derive(Serialize)]
struct FrameReport {
    /// `None` after the last.
    frame: Option<u64>,
    objects: Vec<Tracked>,
}

#[derive(Serialize)]
struct Tracked {
    track: u64,
    state: TrackState,
    #[serde(flatten)]
    object: locate::Row,
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    let mut appearances = Vec::new();
    let failed = follow(settings, &args.gallery, &args.video, 0.0, |frame, tracks| {
        if args.frames {
            let tracked = |track: &Track| Tracked {
                track: track.number,
                state: track.state,
                object: locate::Row::of(&track.object),
            };
            return Output { json: true }
                .print_line(&FrameReport { frame, objects: tracks.iter().map(tracked).collect() }, "");
        }
        for (state, own) in tracks.into_iter().map(|track| (track.state, Appearance::of(track))) {
            let (event, frame, seconds) = match state {
                TrackState::Appeared => ("appears", own.first_frame, own.first_seconds),
                TrackState::Gone => ("goes", own.last_frame, own.last_seconds),
                _ => continue,
            };
            if !output.json {
                let Appearance { track, similarity, entry, .. } = &own;
                output.print_line(&(), format_args!("{seconds:8.2} s  frame {frame:<6} track {track:<3} {event:7}  {similarity:.3}  {entry}"))?;
            } else if state == TrackState::Gone {
                appearances.push(own);
            }
        }
        Ok(())
    })?;
    appearances.sort_by_key(|appearance| (appearance.first_frame, appearance.track));
    let report = Report { appearances, failed };
    if output.json && !args.frames {
        output.print(&report, "")?;
    }
    SomeFailed::check(&report.failed)
}

/// Gives `visit` the number and the tracks of a frame every so many seconds, and last those that the video's end leaves. Gives the
/// files that were left out, and the video if it breaks off.
pub fn follow(
    settings: &Settings,
    gallery: &Path,
    source: &Path,
    every: f64,
    mut visit: impl FnMut(Option<u64>, Vec<Track>) -> Result<()>,
) -> Result<Vec<Failure>> {
    let mut video = video::open(source)?;
    let (gallery, mut failed) = galleries::open(settings, gallery)?;
    let (mut tracker, bar) = (Tracker::new(gallery.into())?, progress::counter("watching"));
    let mut due = 0.0;
    for frame in 0.. {
        let (image, seconds) = match video.next() {
            Ok(Some(next)) => next,
            Ok(None) if frame > 0 => break,
            Err(error) if frame > 0 => {
                failed.push(Failure::new(source, format_args!("frame {frame}: {error:#}")));
                break;
            }
            Ok(None) => anyhow::bail!("{}: the video has no frames", Name::of(source)),
            Err(error) => return Err(error.context(Name::of(source))),
        };
        bar.inc(1);
        if seconds + 1e-6 >= due {
            due = seconds + every;
            let tracks = tracker.update(&Entry::Image(image), seconds)?;
            bar.suspend(|| visit(Some(frame), tracks))?;
        }
    }
    drop(bar);
    visit(None, tracker.finish()).map(|()| failed)
}
