//! The built module inside libcrypto, driven as applications drive it.

mod algorithms;
mod batches;
mod faults;
mod jobs;
mod process;
mod support;
