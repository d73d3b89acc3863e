//! What every part needs of the machine: memory, files, threads, forks and time limits.

pub(crate) mod clock;
pub(crate) mod files;
pub(crate) mod interrupt;
pub(crate) mod memory;
pub(crate) mod order;
pub(crate) mod process;
mod versions;
pub(crate) mod workers;
