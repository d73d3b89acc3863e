//! The C ABI: each function converts its arguments, calls the engine and converts back.
//!
//! # Safety
//! Every pointer that is not NULL must be valid for what its description says, for the length of the call.

#![allow(non_camel_case_types, non_snake_case, clippy::missing_safety_doc)]
// These comments are written for the C header, where brackets are no links.
#![allow(rustdoc::broken_intra_doc_links)]

mod arguments;
mod attention;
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
mod maps;
#[cfg(feature = "opencv")]
mod mat;
mod metrics;
mod object;
mod objects;
mod pair;
mod pairs;
mod pca;
mod picture;
mod points;
mod receptive;
mod rerank;
#[cfg(feature = "toolbox")]
pub mod toolbox;
mod tracker;

pub use attention::*;
pub use boxes::*;
pub use control::*;
pub use entry::*;
pub use error::*;
pub use extract::*;
pub use features::*;
pub use gallery::*;
pub use handle::*;
pub use hits::*;
pub use kept::hz_data;
pub use maps::*;
pub use metrics::*;
pub use objects::*;
pub use pair::*;
pub use pairs::*;
pub use pca::*;
pub use picture::*;
pub use points::*;
pub use receptive::*;
pub use rerank::*;
pub use tracker::*;
