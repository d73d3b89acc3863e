//! Finds the gallery images that show the same object or place as a query, and proves it.
//!
//! An [`Engine`] ranks a gallery that a call passes, and verifies single pairs. Each image is an [`Entry`]: a path, encoded
//! bytes, pixels, or [`Features`] that were extracted before.
//!
//! ```
//! use hz_rerank::{Config, Engine, Entry};
//! # let folder = tempfile::tempdir()?;
//! # let [photo, cover, other] = ["photo.png", "cover.png", "other.png"].map(|name| folder.path().join(name));
//! # for (path, seed) in [(&photo, 1), (&cover, 1), (&other, 2)] { hz_scenes::scene(seed).save(path)? }
//!
//! let engine = Engine::new(Config { threads: 2, ..Config::default() })?;
//! let gallery = [Entry::Path(&other), Entry::Path(&cover)];
//! let best = engine.rerank(&[Entry::Path(&photo)], &gallery, 1)?[0][0];
//! assert!(best.is_verified() && best.index == 1);
//!
//! let pair = engine.verify_pair(&Entry::Path(&photo), &gallery[best.index])?;
//! println!("{} inliers under {:?}", pair.inliers.len(), pair.transform);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Gallery`] keeps its entries under ids, in memory or in a file, so that each is extracted once.
//!
//! ```
//! use hz_rerank::{Config, Entry, Gallery, Item, Profile};
//! # let folder = tempfile::tempdir()?;
//! # let [photo, file] = ["photo.png", "products.hz"].map(|name| folder.path().join(name));
//! # hz_scenes::scene(1).save(&photo)?;
//!
//! let gallery = Gallery::open(&file, &Config::of(Profile::Compact), true)?;
//! gallery.add(vec![Item { id: "sku-1".into(), label: None }], &[Entry::Path(&photo)], false)?;
//! let found = &gallery.search(&[Entry::Path(&photo)], 5)?[0][0];
//! assert!(found.hit.is_verified() && found.item.id == b"sku-1");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(unsafe_code)]
#![warn(missing_docs)]
// The smallest core has only the C calls that search an export, which leaves the helpers of the others unused.
#![cfg_attr(smallest, allow(unused))]

// Each module imports only from those declared above it. `pipeline` is the first to read.
mod error;

mod runtime;

#[allow(unsafe_code)]
mod simd;

pub mod image;

pub mod features;

pub mod geometry;

mod matching;

mod index;

mod extract;

mod verify;

mod pipeline;

mod gallery;

pub mod objects;

#[cfg(feature = "toolbox")]
pub mod toolbox;

pub mod evaluate;

#[cfg(feature = "codecs")]
pub mod draw;

mod engine;

// The C ABI is documented by its header.
#[allow(unsafe_code)]
#[doc(hidden)]
pub mod ffi;

pub use bytes::Bytes;
pub use engine::*;
pub use error::{Error, ErrorKind, Result, printable};
pub use extract::{
    Constant, DenseOptions, Layer, Layout, NetworkOptions, OnnxOptions, Precision, ReceptiveField,
    SiftOptions, dense,
};
pub use features::Features;
pub use gallery::{Item, MAX_DATA_BYTES, MAX_TEXT_BYTES};
pub use geometry::Outline;
pub use index::{Pca, PcaOptions, Whitening};
pub use matching::Search;
pub use pipeline::Hit;
pub use runtime::interrupt::Interrupt;
#[doc(hidden)]
pub use verify::learning;
pub use verify::{DelfOptions, Difference, PairReport, Refusal, Same, VERIFIED_ABOVE, VerifyOptions};

/// The library's version, as `major.minor.patch`.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
