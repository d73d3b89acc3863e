//! The C ABI: each function converts its arguments, calls the engine and converts back.
//!
//! # Safety
//! Every pointer that is not NULL must be valid for what its description says, for the length of the call.

#![allow(non_camel_case_types, non_snake_case, clippy::missing_safety_doc)]

mod arguments;
mod attention;
mod boxes;
mod control;
mod entry;
mod error;
mod features;
mod figures;
mod gallery;
mod handle;
mod hits;
#[cfg(feature = "toolbox")]
mod labels;
mod maps;
#[cfg(feature = "opencv")]
mod mat;
#[cfg(feature = "toolbox")]
mod matrix;
mod object;
mod pair;
mod pca;
mod picture;
mod points;
mod receptive;
mod rerank;
#[cfg(feature = "toolbox")]
mod summary;
#[cfg(feature = "toolbox")]
mod vectors;

pub use attention::*;
pub use boxes::*;
pub use control::*;
pub use entry::*;
pub use error::*;
pub use features::*;
pub use figures::*;
pub use gallery::*;
pub use handle::*;
pub use hits::*;
pub use maps::*;
pub use pair::*;
pub use pca::*;
pub use picture::*;
pub use points::*;
pub use receptive::*;
pub use rerank::*;
#[cfg(feature = "toolbox")]
pub use {labels::*, matrix::*, summary::*, vectors::*};
