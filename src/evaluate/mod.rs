//! How good rankings are: by the classes of the retrieval test, or by the revisited protocol.

mod classes;
mod curve;
pub mod revisited;

pub use classes::{Metrics, Outcome, average_precision};
pub use curve::{Curve, Point};
