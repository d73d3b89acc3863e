//! The protocol of revisited Oxford and Paris, on images or on a user's own rankings.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use hz_rerank::evaluate::revisited::{Grade, GroundTruth, Protocol, Query};
use hz_rerank::image::{Image, Region, Role, Source};
use hz_rerank::{Engine, Entry, Item, Scrutiny};

use super::Args;
use crate::folders::{self, path_of};
use crate::output::{Failure, Name, Output, SomeFailed};
use crate::settings::Settings;
use crate::{galleries, json, progress};

const PROTOCOLS: [Protocol; 3] = [Protocol::Easy, Protocol::Medium, Protocol::Hard];

/// For each query, indices into `imlist`, best first.
type Rankings = Vec<Vec<usize>>;

#[derive(serde::Serialize)]
struct Report {
    easy: Grade,
    medium: Grade,
    hard: Grade,
    /// Files that the truth does not name, and that cannot be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failed: Vec<Failure>,
}

pub fn run(settings: &Settings, output: Output, truth_path: &Path, args: &Args) -> Result<()> {
    let truth: GroundTruth = json::read(truth_path)?;
    truth.check().with_context(|| Name::of(truth_path))?;
    let ([easy, medium, hard], failed) = match (&args.rankings, &args.gallery) {
        (Some(path), _) => {
            let rankings: Rankings = json::read(path)?;
            (PROTOCOLS.map(|protocol| truth.grade(protocol, &rankings)), Vec::new())
        }
        (None, gallery) => {
            let (rankings, failed) = rank(
                settings,
                &truth,
                gallery.as_ref().context("a gallery is needed")?,
                args.query_dir.as_ref(),
            )?;
            (std::array::from_fn(|at| truth.grade(PROTOCOLS[at], &rankings[at])), failed)
        }
    };
    let report = Report { easy: easy?, medium: medium?, hard: hard?, failed };
    let mut text = "        queries     mAP    mP@1    mP@5   mP@10\n".to_owned();
    for (name, Grade { queries, map, mp }) in
        [("Easy", &report.easy), ("Medium", &report.medium), ("Hard", &report.hard)]
    {
        let rates: String = [*map].iter().chain(mp).map(|rate| format!("{:8.2}", 100.0 * rate)).collect();
        writeln!(text, "{name:8}{queries:7}{rates}")?;
    }
    output.print(&report, text)?;
    SomeFailed::check(&report.failed)
}

/// The index of the one of `names` that a file has, with or without its extensions.
fn named(names: &HashMap<&str, usize>, path: &Path) -> Option<usize> {
    let name = path.file_name()?.to_str()?;
    name.rmatch_indices('.')
        .map(|(dot, _)| &name[..dot])
        .chain([name])
        .find_map(|name| names.get(name))
        .copied()
}

/// For each name, the index of the one path that has it.
fn locate(names: &[String], paths: &[PathBuf], place: &Path) -> Result<Vec<usize>> {
    let by_name = by_name(names);
    let mut found = vec![None; names.len()];
    for (index, path) in paths.iter().enumerate() {
        if let Some(other) = named(&by_name, path).and_then(|name| found[name].replace(index)) {
            return Err(anyhow!("{} and {} have the same name", Name::of(&paths[other]), Name::of(path)));
        }
    }
    let missing = |name: &String| anyhow!("{} has no image named {name:?}", Name::of(place));
    names.iter().map(|name| found[by_name[name.as_str()]].ok_or_else(|| missing(name))).collect()
}

fn by_name(names: &[String]) -> HashMap<&str, usize> {
    names.iter().map(String::as_str).zip(0..).collect()
}

/// The rankings under each protocol, and the distractors that were passed over. As in DELG's script, what a protocol
/// ignores takes no place in the shortlist.
///
/// Images that the truth does not name are distractors, except its queries, which are left out.
fn rank(
    settings: &Settings,
    truth: &GroundTruth,
    place: &Path,
    query_dir: Option<&PathBuf>,
) -> Result<([Rankings; 3], Vec<Failure>)> {
    let query_dir = query_dir.map_or(place, PathBuf::as_path);
    ensure!(query_dir.is_dir(), "name the folder that holds the queries, after the gallery");
    let candidates = folders::images(query_dir)?;
    let queries: Vec<_> = locate(&truth.qimlist, &candidates, query_dir)?
        .into_iter()
        .map(|index| candidates[index].clone())
        .collect();
    let (images, query_names) = (by_name(&truth.imlist), by_name(&truth.qimlist));
    let is_wanted = |path: &Path| named(&images, path).is_some() || named(&query_names, path).is_none();

    let mut source = galleries::Source::new(settings, place)?;
    source.images.retain(|path| is_wanted(path));
    let listed: Vec<_> =
        source.images.iter().filter(|path| named(&images, path).is_some()).cloned().collect();
    let arrays = [("imlist", &folders::entries(&listed)[..]), ("qimlist", &folders::entries(&queries))];
    source.gallery.engine().check_readable(&arrays, Scrutiny::Header)?;
    let (gallery, failed) = source.enroll()?;
    let listed: HashSet<_> = listed.iter().map(|path| Name::of(path)).collect();
    let (needed, failed): (Vec<_>, Vec<_>) =
        failed.into_iter().partition(|failure| listed.contains(&failure.path));
    SomeFailed::forbid(&needed)?;

    let paths: Vec<_> = gallery.items()?.iter().map(|item| path_of(&item.id)).collect();
    locate(&truth.imlist, &paths, place)?;
    let numbered = paths.iter().enumerate().filter(|(_, path)| is_wanted(path));
    let numbers: HashMap<_, _> = numbered
        .map(|(index, path)| {
            (path.as_os_str().as_encoded_bytes(), named(&images, path).unwrap_or(truth.imlist.len() + index))
        })
        .collect();
    let bar = progress::bar("testing", queries.len());
    let mut rankings = <[Rankings; 3]>::default();
    for (query, path) in truth.gnd.iter().zip(&queries) {
        let features = [cropped(gallery.engine(), path, query).with_context(|| Name::of(path))?];
        for (protocol, rankings) in PROTOCOLS.into_iter().zip(&mut rankings) {
            let [_, ignored] = query.split(protocol);
            let counts =
                |item: &Item| numbers.get(&item.id[..]).is_some_and(|number| !ignored.contains(number));
            let found = gallery.search_among(&features, usize::MAX, &counts)?.concat();
            rankings
                .push(found.iter().filter_map(|found| numbers.get(&found.item.id[..]).copied()).collect());
        }
        bar.inc(1);
    }
    Ok((rankings, failed))
}

/// The features of a query's box, which is rounded and cut to the image. Features files are taken to be of the box already.
fn cropped(engine: &Engine, path: &Path, query: &Query) -> Result<Entry<'static>> {
    let bytes = std::fs::read(path)?;
    let image = Image::from(Source::Encoded(&bytes));
    let entry = match (query.bbx, image.size()) {
        (Some(corners), Ok(size)) => {
            let [x, y, right, bottom] =
                std::array::from_fn(|at| (corners[at].round_ties_even() as u32).min(size[at % 2]));
            let region = Region { x, y, width: right.saturating_sub(x), height: bottom.saturating_sub(y) };
            Entry::Image(Image { region: Some(region), ..image })
        }
        _ => Entry::Path(path),
    };
    Ok(Entry::Features(engine.extract_each(&[entry], Role::Query, || {})?.remove(0)?))
}
