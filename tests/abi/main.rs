//! The library as its users meet it: through the C ABI.

mod arguments;
mod arrays;
mod cache;
mod decoding;
mod entries;
mod false_matches;
mod features_file;
mod fitting;
mod header;
mod ranking;
mod shared_sets;
mod support;
mod true_matches;
