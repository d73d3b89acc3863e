//! Learns the decisions that the library embeds, for oriented and for upright features, from the public sets and from rendered
//! pairs. It also learns one for each fold, and prints what those make of the classes and places that they have not seen.

mod engines;
mod gradient;
mod packs;
mod real;
mod rendered;
mod report;
mod sets;
mod train;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use hz_rerank::learning::{Decision, NETWORKS};
use rayon::prelude::*;

use engines::Engines;
use packs::Packs;
use real::Real;
use rendered::Rendered;
use sets::FOLDS;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [data, out] = &arguments[..] else { bail!("usage: hz-decision DATA_FOLDER OUT_FOLDER") };
    let oriented = learn(data, &out.join("builtin.decision"), None)?;
    learn(data, &out.join("upright.decision"), Some(&oriented)).map(drop)
}

/// Gives a decision for each fold, and last the one that holds nothing out, which it writes. With the `oriented` ones to start
/// from, they are for upright features.
fn learn(data: &Path, out: &Path, oriented: Option<&[Arc<Decision>]>) -> Result<Vec<Arc<Decision>>> {
    let is_upright = oriented.is_some();
    let engines = Engines::new(is_upright)?;
    let (sets, mut examples) = (Real::all(data, &engines)?, Vec::new());
    for real in &sets {
        eprintln!("observing {}", real.name);
        examples.extend(real.examples(&engines)?);
    }
    eprintln!("rendering");
    let (material, packs) = (rendered::material(data)?, Packs::new(&data.join("shelves"), &engines)?);
    examples.extend(packs.examples(&material, &engines)?);
    let families = Rendered::all(&material, &engines)?;
    examples.par_extend(families.par_iter().flat_map_iter(|family| family.examples(&engines)));

    eprintln!("learning from {} pairs", examples.len());
    let learn = |index: usize| {
        let (decision, network) = (index / NETWORKS, index % NETWORKS);
        let held_out = if decision < FOLDS { 1 << decision } else { 0 };
        let start = oriented.map(|decisions| decisions[decision].0[network]);
        train::train(engines.observer, &examples, held_out, network as u64, start)
    };
    let mut networks: Vec<_> =
        (0..(FOLDS + 1) * NETWORKS).into_par_iter().with_max_len(1).map(learn).collect();
    let files: Vec<_> = networks.chunks_mut(NETWORKS).map(|own| Decision::file_of(own, is_upright)).collect();
    std::fs::write(out, &files[FOLDS]).with_context(|| out.display().to_string())?;

    let decisions: Vec<_> =
        files.iter().map(|file| Arc::new(Decision::from_bytes(file, is_upright))).collect();
    report::print(&engines, &decisions[..FOLDS], &sets, &packs, &families)?;
    report::print_calibration(engines.observer, &decisions[..FOLDS], &examples);
    Ok(decisions)
}
