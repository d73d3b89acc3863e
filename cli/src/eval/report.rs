//! The page of a retrieval test. It loads only files from its own folder, so it works offline.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use askama::Template;
use hz_rerank::draw::{self, Thumbnail, Window};
use hz_rerank::evaluate::{Curve, Outcome, Point};
use hz_rerank::{Entry, Found, Gallery, VERIFIED_ABOVE};
use serde::Serialize;

use super::folder::{Folder, Inputs};
use super::results::{Judged, Report};
use crate::folders::path_of;
use crate::output::Name;

pub const MAX_PLOTTED_RATE: f64 = 100.0;
/// Rates are plotted by their logarithm, over so many powers of ten, with 0 at the left end.
const DECADES: f64 = 5.0;
const SIDE_PX: u32 = 480;

pub struct Page {
    folder: Folder,
    /// The number and the window of each gallery image that has been written, by its id.
    images: HashMap<Vec<u8>, (usize, Window)>,
    written: usize,
    queries: Vec<Query>,
}

struct Query {
    /// Of its image and of its file of matches.
    number: usize,
    name: Name,
    class: Name,
    outcome: Outcome,
    results: Vec<Shown>,
}

struct Shown {
    number: usize,
    id: Name,
    label: Name,
    similarity: f32,
    inliers: usize,
    is_right: bool,
    is_verified: bool,
}

/// What a click on a result draws, in the pixels of the two thumbnails.
#[derive(Serialize)]
struct Drawing {
    sizes: [[u32; 2]; 2],
    lines: Vec<[[i32; 2]; 2]>,
    outlines: [Vec<[[i32; 2]; 2]>; 2],
}

struct Plotted {
    /// From 0 to 1.
    x: f64,
    point: Point,
}

#[derive(Template)]
#[template(path = "report.html")]
struct Html<'a> {
    report: &'a Report,
    curve: Vec<Plotted>,
    /// Where the threshold is 0.6.
    line: Plotted,
    queries: &'a [Query],
}

impl Page {
    pub fn new(path: &Path, inputs: &Inputs) -> Result<Self> {
        Ok(Self {
            folder: Folder::new(path, ".hz-report", inputs)?,
            images: HashMap::new(),
            written: 0,
            queries: Vec::new(),
        })
    }

    fn write(&mut self, thumbnail: &Thumbnail) -> Result<(usize, Window)> {
        self.written += 1;
        self.folder.write(format!("images/{}.jpg", self.written), thumbnail.to_jpeg()?)?;
        Ok((self.written, thumbnail.window()))
    }

    pub fn add(&mut self, gallery: &Gallery, query_dir: &Path, query: &Judged) -> Result<()> {
        let engine = gallery.engine();
        let (number, window) = self.write(&engine.thumbnail(&Entry::Path(query.path), SIDE_PX)?)?;
        let (mut results, mut drawings) = (Vec::new(), Vec::new());
        for Found { item, hit, .. } in query.shown {
            let features = Entry::Features(gallery.features(&item.id)?);
            if !self.images.contains_key(&item.id) {
                // The id of an entry in a gallery file need not name an image that is still there.
                let image = engine.thumbnail(&Entry::Path(&path_of(&item.id)), SIDE_PX);
                let written = self.write(&image.or_else(|_| engine.thumbnail(&features, SIDE_PX))?)?;
                self.images.insert(item.id.clone(), written);
            }
            let pair = engine.verify_pair(query.features, &features)?;
            let (number, other) = self.images[&item.id];
            let windows = [window, other];
            let label = Name::new(item.label.as_deref().unwrap_or_default());
            let (lines, outlines) = (draw::inlier_lines(&pair, windows), draw::outlines(&pair, windows));
            drawings.push(Drawing { sizes: windows.map(|window| window.size), lines, outlines });
            let is_right = item.label.is_some() && item.label == query.class;
            let is_verified = hit.is_verified();
            results.push(Shown {
                number,
                id: Name::new(&item.id),
                label,
                similarity: hit.similarity,
                inliers: hit.inliers,
                is_right,
                is_verified,
            });
        }
        // A page on the disk may load a script, but may not fetch data.
        self.folder.write(
            format!("matches/{number}.js"),
            format!("drawings[{number}] = {};\n", serde_json::to_string(&drawings)?),
        )?;
        let name = Name::of(query.path.strip_prefix(query_dir)?);
        let class = Name::new(query.class.as_deref().unwrap_or_default());
        self.queries.push(Query { number, name, class, outcome: query.outcome, results });
        Ok(())
    }

    pub fn finish(mut self, report: &Report, curve: &Curve) -> Result<()> {
        self.queries.sort_by(|Query { outcome: a, .. }, Query { outcome: b, .. }| {
            let by_precision = a.average_precision.total_cmp(&b.average_precision);
            by_precision.then(a.accepted.cmp(&b.accepted)).then(b.false_alarms.cmp(&a.false_alarms))
        });
        let plotted = |point: Point| Plotted {
            x: (1.0 + (point.false_alarm_rate / MAX_PLOTTED_RATE).log10() / DECADES).clamp(0.0, 1.0),
            point,
        };
        let rates =
            (1..=50).map(|step| MAX_PLOTTED_RATE * 10f64.powf(DECADES * (f64::from(step) / 50.0 - 1.0)));
        let mut points = curve.meeting(&std::iter::once(0.0).chain(rates).collect::<Vec<_>>());
        points.dedup();
        let line = Point {
            threshold: VERIFIED_ABOVE,
            accuracy: report.metrics.accuracy,
            false_alarm_rate: report.metrics.false_alarm_rate,
        };
        let html = Html {
            report,
            curve: points.into_iter().map(plotted).collect(),
            line: plotted(line),
            queries: &self.queries,
        };
        self.folder.write("report.css", include_str!("../../templates/report.css"))?;
        self.folder.write("report.js", include_str!("../../templates/report.js"))?;
        self.folder.write("index.html", html.render()?)?;
        self.folder.commit()
    }
}
