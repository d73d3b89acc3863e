//! `hz codebook`: learns a codebook from a user's images, or makes one of DELF's parameters.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hz_rerank::toolbox::number_labels;
use hz_rerank::{Engine, FileKind, NewFile, Whitening, import_pca};

use crate::output::{Name, Output};
use crate::{folders, labels, progress};

/// Learns a codebook from images, or imports DELF's PCA
///
/// It learns a descriptor projection and a vocabulary or, under profile delg, a PCA of the network's local
/// descriptors and a whitening of its global one; under places, a PCA of its tokens. With [summary] set, it learns that
/// aggregation, whitening and quantiser. Features made under one codebook cannot be compared with
/// those made under another.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hz codebook gallery/ --out mine.codebook
  hz eval gallery/ queries/ --set codebook=mine.codebook
  hz codebook gallery/ --out mine.codebook --set profile=delg
  hz codebook gallery/ --out vlad.codebook --set summary.aggregation=vlad --set summary.whitening=pca
  hz codebook --mean mean.datum --projection pca_proj_mat.datum --dimensions 40 --out delf.codebook")]
pub struct Args {
    /// Folders of images like those that will be searched
    #[arg(required_unless_present = "mean", conflicts_with = "mean")]
    folders: Vec<PathBuf>,
    /// The file to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// The most visual words, 32768 by default; few images give fewer
    #[arg(long)]
    words: Option<usize>,
    /// DELF's mean
    #[arg(long, value_name = "DATUM", requires = "projection", help_heading = "Import")]
    mean: Option<PathBuf>,
    /// DELF's projection matrix
    #[arg(long, value_name = "DATUM", requires = "mean", help_heading = "Import")]
    projection: Option<PathBuf>,
    /// DELF's variances, to whiten with
    #[arg(long, value_name = "DATUM", requires = "mean", help_heading = "Import")]
    variances: Option<PathBuf>,
    /// How many rows of the projection to keep; all by default
    #[arg(long, requires = "mean", help_heading = "Import")]
    dimensions: Option<usize>,
}

pub fn run(engine: &Engine, output: Output, args: &Args) -> Result<()> {
    // A path that cannot be written should fail now, not after the learning.
    drop(NewFile::new(&args.out, FileKind::Codebook)?);
    let (codebook, source) = match args.mean.as_ref().zip(args.projection.as_ref()) {
        Some((mean, projection)) => {
            let local = Some(import_pca(mean, projection, args.variances.as_deref(), args.dimensions)?);
            (Whitening { local, ..Whitening::default() }.to_bytes(), projection.display().to_string())
        }
        None => learn(engine, args)?,
    };
    NewFile::new(&args.out, FileKind::Codebook)?.commit(&codebook)?;
    let file = Name::of(&args.out);
    output.print(
        &serde_json::json!({ "file": file, "source": source }),
        format_args!("wrote {file} from {source}"),
    )
}

/// The bytes of the file, and what it was learned from.
fn learn(engine: &Engine, args: &Args) -> Result<(Vec<u8>, String)> {
    let images =
        args.folders.iter().map(|folder| folders::images(folder)).collect::<Result<Vec<_>>>()?.concat();
    let bar = progress::bar("learning", images.len());
    let paths: Vec<&Path> = images.iter().map(PathBuf::as_path).collect();
    let progress = |reads| {
        bar.set_length(reads as u64);
        bar.inc(1);
    };
    let codebook = match engine.config().summary.are_set() {
        true => {
            anyhow::ensure!(
                args.words.is_none(),
                "under [summary], the number of words is --set summary.words=N"
            );
            engine.toolbox().learn_encoder(
                &folders::entries(&images),
                &number_labels(labels::of(&args.folders, &images)),
                progress,
            )?
        }
        false => engine.learn_codebook(&paths, args.words.unwrap_or(32768), progress)?,
    };
    Ok((codebook, format!("{} images", images.len())))
}
