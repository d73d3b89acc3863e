//! The C ABI: each function converts its arguments, calls the engine and converts back.
//!
//! # Safety
//! Every pointer that is not NULL must be valid for what its description says, for the length of the call.

#![allow(non_camel_case_types, non_snake_case, clippy::missing_safety_doc)]
// These comments are written for the C header, where brackets are no links.
#![allow(rustdoc::broken_intra_doc_links)]

mod arguments;
#[cfg(not(smallest))]
mod attention;
#[cfg(not(smallest))]
mod boxes;
mod control;
mod entry;
mod error;
mod extract;
mod features;
mod gallery;
mod growable;
mod handle;
mod hits;
mod kept;
#[cfg(not(smallest))]
mod maps;
#[cfg(feature = "opencv")]
mod mat;
#[cfg(not(smallest))]
mod metrics;
mod object;
mod objects;
#[cfg(not(smallest))]
mod pair;
#[cfg(not(smallest))]
mod pairs;
mod paths;
#[cfg(not(smallest))]
mod pca;
#[cfg(not(smallest))]
mod picture;
#[cfg(not(smallest))]
mod points;
#[cfg(not(smallest))]
mod receptive;
mod rerank;
#[cfg(feature = "toolbox")]
pub mod toolbox;
mod tracker;

pub use control::*;
pub use entry::*;
pub use error::*;
pub use extract::*;
pub use features::*;
pub use gallery::*;
pub use handle::*;
pub use hits::*;
pub use kept::hz_data;
pub use objects::*;
pub use rerank::*;
pub use tracker::*;
#[cfg(not(smallest))]
pub use {
    attention::*, boxes::*, maps::*, metrics::*, pair::*, pairs::*, pca::*, picture::*, points::*,
    receptive::*,
};
