//! The library as its users meet it: through the C ABI.

mod arguments;
mod arrays;
mod cache;
mod decoding;
mod delf;
mod detail;
mod entries;
mod false_matches;
mod features_file;
mod fitting;
mod gallery;
mod header;
mod maps;
mod pictures;
mod ranking;
mod receptive;
mod shared_sets;
mod support;
mod true_matches;
