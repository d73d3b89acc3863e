//! `hz codebook`: learns a codebook from a user's images.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hz_rerank::{Engine, NewFile};

use crate::{folders, progress};

/// Learns a descriptor projection and a vocabulary from images
///
/// Features made under one codebook cannot be compared with those made under another.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hz codebook gallery/ --out mine.codebook\n  hz eval gallery/ queries/ --set codebook=mine.codebook"
)]
pub struct Args {
    /// Folders of images like those that will be searched
    #[arg(required = true)]
    folders: Vec<PathBuf>,
    /// The file to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// The most visual words; few images give fewer
    #[arg(long, default_value_t = 32768)]
    words: usize,
}

pub fn run(engine: &Engine, args: &Args) -> Result<()> {
    let images =
        args.folders.iter().map(|folder| folders::images(folder)).collect::<Result<Vec<_>>>()?.concat();
    // A path that cannot be written should fail now, not after the learning.
    drop(NewFile::new(&args.out)?);
    let bar = progress::bar("learning", images.len());
    let paths: Vec<&Path> = images.iter().map(PathBuf::as_path).collect();
    let codebook = engine.train_codebook(&paths, args.words, |reads| {
        bar.set_length(reads as u64);
        bar.inc(1);
    })?;
    drop(bar);
    NewFile::new(&args.out)?.commit(&codebook)?;
    writeln!(std::io::stdout(), "wrote {} from {} images", args.out.display(), images.len())?;
    Ok(())
}
