//! `hz train`: learns a head from a gallery's labels.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use hz_rerank::{FileKind, NewFile};
use hz_train::{Corpus, Event, Recipe, Sample};
use toml::Table;

use crate::labels::{self, Label};
use crate::output::{Name, Output, complain};
use crate::settings::{self, Settings};
use crate::{folders, progress};

/// Learns from your labels to tell look-alikes apart
///
/// It trains a head on a frozen network, holds some images out to choose the best epoch and the head's threshold, and
/// writes one file, which `head = "FILE"` then uses. A run that was stopped goes on from FILE.checkpoint.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hz train gallery/ --out model
  hz eval gallery/ queries/ --set head=model
  hz train gallery/ --out model --kind cgd --loss softmax --loss triplet=0.5 --recipe epochs=30
  hz train photos/ --out model --no-labels")]
pub struct Args {
    /// A folder with a folder for each class; folders around those are wider classes, for the loss multi-label
    gallery: PathBuf,
    /// The file to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// gem, delf, attention-gem, cgd, abe, netvlad, stripes, bnneck or proposal
    #[arg(long)]
    kind: Option<String>,
    /// A loss to add, arcface by default; an unknown name lists all
    #[arg(long, value_name = "NAME[=WEIGHT]")]
    loss: Vec<String>,
    /// Learns from verified pairs instead
    #[arg(long)]
    no_labels: bool,
    /// Sets one key of the recipe, as docs/training.md lists them: --recipe seed=1 --recipe tune_epochs=2
    #[arg(long, value_name = "KEY=VALUE")]
    recipe: Vec<String>,
}

fn recipe(args: &Args) -> Result<Recipe> {
    let losses =
        args.loss.iter().map(|loss| format!("losses.{loss}{}", if loss.contains('=') { "" } else { "=1" }));
    let flags = args
        .kind
        .iter()
        .map(|kind| format!("kind={kind}"))
        .chain(args.no_labels.then(|| "labels=false".into()));
    let mut keys = Table::new();
    for assignment in args.recipe.iter().cloned().chain(losses).chain(flags) {
        settings::set(&mut keys, &assignment).context(assignment)?;
    }
    keys.try_into().context("the recipe")
}

fn sample(root: &Path, path: PathBuf, class: Label) -> Sample {
    let wider = path.ancestors().skip(2).take_while(|folder| folder.starts_with(root) && *folder != root);
    let labels =
        class.into_iter().chain(wider.map(|folder| folder.as_os_str().as_encoded_bytes().into())).collect();
    Sample { path, labels }
}

fn tell(event: Event) {
    match event {
        Event::Started { map } => eprintln!("start                     held-out mAP {:6.2} %", 100.0 * map),
        Event::Resumed { epoch } => eprintln!("going on after epoch {epoch}"),
        Event::Epoch { epoch, loss, map, is_best } => {
            eprintln!(
                "epoch {epoch:<4} loss {loss:<9.4} held-out mAP {:6.2} %{}",
                100.0 * map,
                if is_best { "  best" } else { "" }
            );
        }
        Event::Diverged { epoch } => complain(format_args!(
            "the loss diverged in epoch {epoch}, so the best one before is kept; a lower rate may do better"
        )),
    }
}

pub fn run(settings: &Settings, output: Output, args: &Args) -> Result<()> {
    let recipe = recipe(args)?;
    let checkpoint = args.out.with_added_extension("checkpoint");
    let out = Name::of(&args.out);
    // A path that cannot be written should fail now, not after the training.
    drop(NewFile::new(&args.out, FileKind::Head)?);
    drop(NewFile::new(&checkpoint, FileKind::Checkpoint)?);
    let images = folders::images(&args.gallery)?;
    let classes = labels::of(std::slice::from_ref(&args.gallery), &images);
    let samples: Vec<_> =
        images.into_iter().zip(classes).map(|(path, class)| sample(&args.gallery, path, class)).collect();
    let bar = progress::bar("extracting", samples.len() * (1 + usize::from(recipe.teacher.is_some())));
    let start = Instant::now();
    let corpus = Corpus::extract(&samples, &recipe, &settings.overrides()?, || bar.inc(1))?;
    let extraction = start.elapsed().as_secs_f64();
    drop(bar);
    corpus
        .blank
        .iter()
        .for_each(|path| complain(format_args!("passing over a blank image: {}", Name::of(path))));
    let trained = hz_train::train(&corpus, &recipe, Some(&checkpoint), &tell)?;
    NewFile::new(&args.out, FileKind::Head)?.commit(&trained.file)?;
    _ = std::fs::remove_file(checkpoint);

    let training = start.elapsed().as_secs_f64() - extraction;
    let mut report = serde_json::to_value(&trained)?;
    (report["file"], report["seconds"]) =
        (serde_json::json!(out), serde_json::json!({ "extraction": extraction, "training": training }));
    let hz_train::Trained { images, classes, held_out, best_epoch, map, threshold, .. } = trained;
    report["held_out"] = serde_json::json!(held_out.iter().map(|path| Name::of(path)).collect::<Vec<_>>());
    let held_out = held_out.len();
    if held_out < hz_train::MIN_TELLING {
        complain(format_args!(
            "only {held_out} images are held out, too few to show that the head helps; check it on new photos with hz compare --try '' --try head={out}"
        ));
    }
    output.print(
        &report,
        format_args!(
            "wrote {out}, of epoch {best_epoch}: mAP {:.2} % on {held_out} held-out images of {images}, in {classes} classes; the head agrees from a cosine of {threshold:.3}\n\
             extraction took {extraction:.1} s, and training {training:.1} s; use it with --set head={out}",
            100.0 * map
        ),
    )
}
