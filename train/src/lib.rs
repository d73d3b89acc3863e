//! Trains a head of hz-rerank on a gallery's labels or, without any, on its verified pairs.
//!
//! [`Corpus::extract`] runs the frozen backbone once, and [`train`] works on what that keeps. Each module
//! imports only from those declared above it.

mod tracked;

mod store;

mod recipe;

mod corpus;

mod batches;

mod losses;

mod backbone;

mod validation;

mod start;

mod run;

pub use corpus::{Corpus, Sample};
pub use recipe::{Loss, Recipe};
pub use run::{Event, Trained, train};
pub use start::MIN_TELLING;
