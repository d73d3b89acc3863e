//! Finds the gallery images that show the same object or place as a query, and proves it by geometry.
//!
//! [`Engine`] is the whole library for Rust callers; [`ffi`] is the same for C. Each module imports only
//! from those declared above it.

#![deny(unsafe_code)]
#![cfg_attr(not(feature = "toolbox"), allow(dead_code, unused_imports))]

mod error;

mod memory;

mod files;

mod order;

mod process;

mod interrupt;

mod workers;

#[allow(unsafe_code)]
mod simd;

pub mod image;

pub mod features;

pub mod geometry;

mod matching;

mod describe;

mod extract;

mod rank;

mod gallery;

pub mod evaluate;

#[cfg(feature = "codecs")]
pub mod draw;

mod engine;

#[allow(unsafe_code)]
pub mod ffi;

pub use describe::{
    Aggregation, Mixture, Pca, PcaOptions, Pooling, PoolingOptions, Quantiser, Rows, Scored, SummaryOptions,
    Whiten, Whitening,
};
pub use engine::{
    Config, Engine, Enrolled, Entry, Exported, FileKind, Found, FrameLayout, Gallery, NewFile, Profile,
    Recognised, Scrutiny, Shortlist, Variants, import_pca, number_labels, save,
};
pub use error::{Error, ErrorKind, Result, printable};
pub use extract::{
    Constant, DenseOptions, Layer, Layout, NetworkOptions, OnnxOptions, Precision, ReceptiveField,
    SiftOptions, dense, head,
};
pub use features::Features;
pub use gallery::{Item, MAX_TEXT_BYTES};
pub use interrupt::Interrupt;
pub use matching::Search;
pub use rank::{
    Assessment, DelfOptions, Hit, PairReport, RerankOptions, Stage, VERIFIED_ABOVE, VerifyOptions, Vote,
    VoteOptions,
};

/// Without the feature, every way into the toolbox is closed by this, and the linker leaves it out.
const TOOLBOX: bool = cfg!(feature = "toolbox");

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
