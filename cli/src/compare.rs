//! `hz compare`: several configurations side by side.

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use hz_rerank::evaluate::Metrics;
use hz_rerank::image::Role;
use hz_rerank::toolbox::number_labels;
use hz_rerank::{Config, Engine, Entry, Gallery, Item, Variants};
use serde::Serialize;
use toml::Table;

use crate::eval::judge;
use crate::labels::{self, Label};
use crate::output::{Name, Output};
use crate::settings::{self, Settings};
use crate::{folders, galleries, progress};

/// Runs several configurations on your folders, and prints their accuracy, time and size side by side
///
/// Each is laid over --config and --set. Without --try or --plan, every method that suits the profile is tried.
/// What a [summary] needs is learned from the gallery. Configurations that extract alike share one extraction.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hz compare gallery/ queries/
  hz compare gallery/ queries/ --try shortlist=30 --try 'summary.aggregation=vlad; summary.whitening=pca'
  hz compare gallery/ queries/ --set profile=hybrid")]
pub struct Args {
    /// A folder with a folder for each class
    gallery: PathBuf,
    /// The same, of queries
    queries: PathBuf,
    /// One configuration: assignments as --set takes them, with semicolons between
    #[arg(long = "try", value_name = "KEY=VALUE;...")]
    tries: Vec<String>,
    /// A TOML file with a table for each configuration, under its name
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    /// What it sets, as `--config` takes it.
    config: String,
    #[serde(flatten)]
    measured: Option<Measured>,
    /// Why it cannot work on these images.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize)]
struct Measured {
    #[serde(flatten)]
    metrics: Metrics,
    map_before_verification: f64,
    /// The share of queries that a vote labels rightly, where `[vote]` is set.
    recognized: Option<f64>,
    learning_seconds: f64,
    seconds_per_image: f64,
    seconds_per_query: f64,
    bytes_per_image: u64,
    /// Of those, what the shortlist reads.
    shortlist_bytes_per_image: usize,
}

/// Each configuration's name and its own keys, in the order in which they were written.
fn plan(base: &Config, args: &Args) -> Result<Vec<(String, Table)>> {
    let text = match &args.plan {
        Some(path) => std::fs::read_to_string(path).with_context(|| path.display().to_string())?,
        None if !args.tries.is_empty() => String::new(),
        None if base.profile.runs_network() => include_str!("../plans/network.toml").into(),
        None => include_str!("../plans/local.toml").into(),
    };
    let named: std::collections::BTreeMap<toml::Spanned<String>, Table> =
        toml::from_str(&text).context("--plan must have a table for each configuration")?;
    let mut named: Vec<_> = named.into_iter().collect();
    named.sort_by_key(|(name, _)| name.span().start);
    let mut all: Vec<_> = named.into_iter().map(|(name, keys)| (name.into_inner(), keys)).collect();
    for text in &args.tries {
        let mut keys = Table::new();
        let mut assignments = text.split(';').filter(|part| !part.trim().is_empty());
        assignments
            .try_for_each(|assignment| settings::set(&mut keys, assignment))
            .with_context(|| format!("--try {text}"))?;
        all.push((if keys.is_empty() { "default".into() } else { text.clone() }, keys));
    }
    ensure!(!all.is_empty(), "--plan names no configuration");
    Ok(all)
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    let base = settings.overrides()?;
    let mut rows = Vec::new();
    let mut waiting = Vec::new();
    for (name, own) in plan(&Config::with(base.clone())?, args)? {
        let keys = base.clone().then(own.try_into()?);
        let votes = keys.sets("vote");
        waiting.push((
            rows.len(),
            Config::with(keys.clone())
                .and_then(|config| config.check().map(|()| config))
                .context(name.clone())?,
            votes,
        ));
        rows.push(Row { name, config: keys.to_string(), measured: None, error: None });
    }
    let (gallery, queries) = (folders::images(&args.gallery)?, folders::images(&args.queries)?);
    let items = labels::items(&gallery, labels::of(std::slice::from_ref(&args.gallery), &gallery));
    let classes = labels::of_queries(&args.queries, &queries, &items);
    let known: std::collections::HashSet<_> = items.iter().map(|item| &item.label).collect();
    ensure!(
        classes.iter().any(|class| known.contains(class)),
        "no query's class is in the gallery; an image's class is the name of its folder"
    );
    let entries = [folders::entries(&gallery), folders::entries(&queries)].concat();
    while let Some(extraction) = waiting.first().map(|(_, config, _)| config.extraction()) {
        let group: Vec<_> =
            waiting.extract_if(.., |(_, config, _)| config.extraction() == extraction).collect();
        let poolings: Vec<_> = group.iter().map(|(_, config, _)| config.pooling.clone()).collect();
        let engine = Engine::new(extraction)?;
        let bar = progress::bar("extracting", entries.len());
        let start = Instant::now();
        let images = engine.toolbox().extract_variants(&entries, &poolings, || bar.inc(1))?;
        let extraction_seconds = start.elapsed().as_secs_f64() / entries.len() as f64;
        drop((bar, engine));
        let bar = progress::bar("comparing", group.len());
        for (pooling, (row, config, votes)) in group.into_iter().enumerate() {
            match (Trial { images: &images, pooling, gallery: &items, classes: &classes, votes })
                .measure(config)
            {
                Ok(own) => {
                    rows[row].measured = Some(Measured {
                        seconds_per_image: own.seconds_per_image + extraction_seconds,
                        ..own
                    })
                }
                Err(error) => rows[row].error = Some(format!("{error:#}")),
            }
            bar.inc(1);
        }
    }
    output.print(&serde_json::json!({ "gallery": gallery.len(), "configurations": rows }), table(&rows)?)?;
    ensure!(rows.iter().any(|row| row.measured.is_some()), "no configuration works on these images");
    Ok(())
}

/// One configuration on features that are in hand.
struct Trial<'a> {
    /// The gallery's, then the queries'.
    images: &'a [Variants],
    pooling: usize,
    gallery: &'a [Arc<Item>],
    /// One for each query.
    classes: &'a [Label],
    votes: bool,
}

impl Trial<'_> {
    fn measure(&self, config: Config) -> Result<Measured> {
        let entries = |images: &[Variants]| -> Vec<_> {
            images.iter().map(|image| Entry::Features(image.get(self.pooling))).collect()
        };
        let (enrolled, asked) = self.images.split_at(self.gallery.len());
        let mut engine = Engine::new(config)?;
        let mut enrolled = entries(enrolled);
        let start = Instant::now();
        if engine.toolbox().must_learn() {
            engine = engine.toolbox().with_codebook(engine.toolbox().learn_encoder(
                &enrolled,
                &number_labels(self.gallery.iter().map(|item| item.label.as_ref())),
                |_| {},
            )?)?;
        }
        let learning_seconds = start.elapsed().as_secs_f64();
        let start = Instant::now();
        let gallery = Gallery::new(engine.into())?;
        let size = |gallery: &Gallery| gallery.export_to(|_| Ok(None::<Vec<u8>>));
        let engine = gallery.engine();
        let empty = size(&gallery)?;
        let encoded = gallery.engine().extract_all(&enrolled, Role::Gallery, || {})?;
        enrolled = encoded.iter().cloned().map(Entry::Features).collect();
        gallery.add(self.gallery.iter().cloned().map(Arc::unwrap_or_clone).collect(), &enrolled, false)?;
        let seconds_per_image = start.elapsed().as_secs_f64() / enrolled.len() as f64;

        let mut outcomes = Vec::new();
        let mut before = Vec::new();
        let mut seconds = 0.0;
        let mut recognized = 0;
        let batch = galleries::batch_size(engine.config().threads);
        for (classes, asked) in self.classes.chunks(batch).zip(asked.chunks(batch).map(entries)) {
            let mut start = Instant::now();
            let rankings = gallery.search(&asked, usize::MAX)?;
            if self.votes {
                start = Instant::now();
                let answers = gallery.recognise(&asked)?.into_iter().zip(classes);
                recognized += answers
                    .filter(|(answer, class)| {
                        answer.as_ref().is_some_and(|answer| answer.found.item.label == **class)
                    })
                    .count();
            }
            seconds += start.elapsed().as_secs_f64();
            for (class, found) in classes.iter().zip(rankings) {
                let [verified, scored] = judge(&found, class.as_deref(), None);
                outcomes.push(verified);
                before.push(scored);
            }
        }
        Ok(Measured {
            metrics: Metrics::of(&outcomes),
            map_before_verification: Metrics::of(&before).map,
            recognized: self.votes.then(|| recognized as f64 / asked.len() as f64),
            learning_seconds,
            seconds_per_image,
            seconds_per_query: seconds / asked.len() as f64,
            bytes_per_image: (size(&gallery)? - empty) / enrolled.len() as u64,
            shortlist_bytes_per_image: encoded
                .iter()
                .map(|features| features.shortlist_bytes())
                .sum::<usize>()
                / enrolled.len(),
        })
    }
}

fn table(rows: &[Row]) -> Result<String> {
    let width = rows.iter().map(|row| row.name.chars().count()).max().unwrap_or(0);
    let mut text = String::new();
    writeln!(
        text,
        "{:width$}  ------------- per cent -------------     false  learning  ----- ms ------  - bytes an image -",
        ""
    )?;
    writeln!(
        text,
        "{:width$}  unverified   mAP Rank-1 accuracy vote    alarms   seconds   image    query   shortlist     all",
        ""
    )?;
    for Row { name, measured, error, .. } in rows {
        write!(text, "{:width$}  ", Name::new(name.as_bytes()))?;
        let Some(
            own @ Measured { metrics, learning_seconds, bytes_per_image, shortlist_bytes_per_image, .. },
        ) = measured
        else {
            writeln!(text, "{}", error.as_deref().unwrap_or_default())?;
            continue;
        };
        let [before, map, rank1, accuracy] =
            [own.map_before_verification, metrics.map, metrics.rank1, metrics.accuracy]
                .map(|rate| 100.0 * rate);
        let vote = own.recognized.map(|rate| format!("{:.1}", 100.0 * rate)).unwrap_or_default();
        let alarms = metrics.false_alarm_rate;
        let [image, query] = [own.seconds_per_image, own.seconds_per_query].map(|seconds| 1e3 * seconds);
        write!(
            text,
            "{before:10.1} {map:5.1} {rank1:6.1} {accuracy:8.1} {vote:>5} {alarms:8.3} {learning_seconds:9.1} "
        )?;
        writeln!(text, "{image:7.1} {query:8.2} {shortlist_bytes_per_image:11} {bytes_per_image:7}")?;
    }
    Ok(text)
}
