//! Learns the decision that the library embeds, from the public sets and from rendered pairs. It also learns one for each fold,
//! and prints what those make of the classes and places that they have not seen.

mod engines;
mod gradient;
mod packs;
mod real;
mod rendered;
mod report;
mod sets;
mod train;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use hz_rerank::learning::{Decision, NETWORKS};
use rayon::prelude::*;

use engines::Engines;
use packs::Packs;
use real::Real;
use rendered::Rendered;
use report::Folds;
use sets::FOLDS;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [data, out] = &arguments[..] else { bail!("usage: hz-decision DATA_FOLDER OUT_FILE") };
    let engines = Engines::new()?;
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
    // The last decision holds nothing out.
    let held_out = |decision: usize| if decision < FOLDS { 1 << decision } else { 0 };
    let learn = |index| {
        train::train(engines.observer, &examples, held_out(index / NETWORKS), (index % NETWORKS) as u64)
    };
    let networks: Vec<_> = (0..(FOLDS + 1) * NETWORKS).into_par_iter().with_max_len(1).map(learn).collect();
    let files: Vec<_> = networks.chunks(NETWORKS).map(Decision::file_of).collect();
    std::fs::write(out, &files[FOLDS]).with_context(|| out.display().to_string())?;

    let decisions: Vec<_> = files[..FOLDS].iter().map(|file| Arc::new(Decision::from_bytes(file))).collect();
    let folds = Folds::new(&decisions)?;
    folds.print_sets(&sets)?;
    folds.print_shelves(&packs)?;
    folds.print_kinds(&families)?;
    report::print_calibration(engines.observer, &decisions, &examples);
    Ok(())
}
