//! The protocol of revisited Oxford and Paris, on images or on a user's own rankings.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use hz_rerank::evaluate::revisited::{Grade, Grades, GroundTruth};
use hz_rerank::image::{Image, Region, Source};
use hz_rerank::{Entry, Found, Gallery};
use serde::de::DeserializeOwned;

use super::Args;
use crate::folders::{self, path_of};
use crate::output::{Name, Output};
use crate::settings::Settings;
use crate::{galleries, progress};

pub fn run(settings: &Settings, output: Output, truth_path: &Path, args: &Args) -> Result<()> {
    let truth: GroundTruth = read(truth_path)?;
    truth.check().with_context(|| Name::of(truth_path))?;
    let rankings = match (&args.rankings, &args.gallery) {
        (Some(path), _) => read(path)?,
        (None, gallery) => {
            rank(settings, &truth, gallery.as_ref().context("a gallery is needed")?, args.query_dir.as_ref())?
        }
    };
    let grades @ Grades { easy, medium, hard } = &truth.grade(&rankings)?;
    let mut text = "        queries     mAP    mP@1    mP@5   mP@10\n".to_owned();
    for (name, Grade { queries, map, mp }) in [("Easy", easy), ("Medium", medium), ("Hard", hard)] {
        let rates: String = [*map].iter().chain(mp).map(|rate| format!("{:8.2}", 100.0 * rate)).collect();
        writeln!(text, "{name:8}{queries:7}{rates}")?;
    }
    output.print(grades, text)
}

/// JSON, or a pickle of plain lists and dictionaries. Nothing that a pickle names is ever run.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || -> Result<T> {
        let bytes = std::fs::read(path)?;
        if bytes.starts_with(&[0x80]) || path.extension().is_some_and(|kind| kind == "pkl") {
            let options = serde_pickle::DeOptions::new().decode_strings();
            return serde_pickle::from_slice(&bytes, options)
                .context("not a pickle of plain lists, with the keys that are needed");
        }
        Ok(serde_json::from_str(str::from_utf8(&bytes).context("not UTF-8")?.trim_start_matches('\u{feff}'))?)
    };
    read().with_context(|| Name::of(path))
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
    let (by_name, mut found) = (by_name(names), vec![None; names.len()]);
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

/// Images that the truth does not name are distractors, except its queries, which are left out.
fn rank(
    settings: &Settings,
    truth: &GroundTruth,
    place: &Path,
    query_dir: Option<&PathBuf>,
) -> Result<Vec<Vec<usize>>> {
    let query_dir = query_dir.map_or(place, PathBuf::as_path);
    ensure!(query_dir.is_dir(), "name the folder that holds the queries, after the gallery");
    let candidates = folders::images(query_dir)?;
    let queries = locate(&truth.qimlist, &candidates, query_dir)?;
    let (images, query_names) = (by_name(&truth.imlist), by_name(&truth.qimlist));
    let is_wanted = |path: &Path| named(&images, path).is_some() || named(&query_names, path).is_none();
    let gallery = galleries::open_whole(settings, place, is_wanted)?;
    let paths: Vec<_> = gallery.items()?.iter().map(|item| path_of(&item.id)).collect();
    let listed: HashSet<_> = locate(&truth.imlist, &paths, place)?.into_iter().collect();
    let number = |(index, path): (usize, &PathBuf)| {
        let in_list = named(&images, path).filter(|_| listed.contains(&index));
        is_wanted(path).then(|| in_list.unwrap_or(truth.imlist.len() + index))
    };
    let numbers: HashMap<_, _> = paths
        .iter()
        .map(|path| path.as_os_str().as_encoded_bytes())
        .zip(paths.iter().enumerate().map(number))
        .collect();
    let bar = progress::bar("testing", queries.len());
    let ranking = |(query, index): (&hz_rerank::evaluate::revisited::Query, usize)| {
        let found =
            search(&gallery, &candidates[index], query.bbx).with_context(|| Name::of(&candidates[index]))?;
        bar.inc(1);
        Ok(found.iter().filter_map(|found| *numbers.get(&found.item.id[..])?).collect())
    };
    truth.gnd.iter().zip(queries).map(ranking).collect()
}

/// A box is rounded and cut to the image. Features files are taken to be of the box already.
fn search(gallery: &Gallery, path: &Path, corners: Option<[f64; 4]>) -> Result<Vec<Found>> {
    let bytes = std::fs::read(path)?;
    let image = Image::from(Source::Encoded(&bytes));
    let entry = match (corners, image.size()) {
        (Some(corners), Ok(size)) => {
            let [x, y, right, bottom] =
                std::array::from_fn(|at| (corners[at].round_ties_even() as u32).min(size[at % 2]));
            let region = Region { x, y, width: right.saturating_sub(x), height: bottom.saturating_sub(y) };
            Entry::Image(Image { region: Some(region), ..image })
        }
        _ => Entry::Path(path),
    };
    Ok(gallery.search(&[entry], usize::MAX)?.remove(0))
}
