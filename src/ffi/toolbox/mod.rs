//! The calls of the toolbox.

mod global;
mod labels;
mod matrix;
mod vectors;

pub use {global::*, labels::*, matrix::*, vectors::*};
