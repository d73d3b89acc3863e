//! The geometry of a convolutional network's feature map.

mod receptive;

pub use receptive::{Layer, ReceptiveField};
