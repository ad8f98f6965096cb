//! What tlslab's programs share. It needs no cryptographic library.

pub mod algorithms;
pub mod cli;
pub mod cpus;
pub mod process;
