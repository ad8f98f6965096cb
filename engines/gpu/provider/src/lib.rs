//! The GPU provider: [`offload`] with back ends that run the kernels of `engines/gpu/kernels`.
//!
//! `cuda` and `emulated` differ only in their [`queue::Queue`]. Packing requests, keeping keys,
//! judging results and wiping are the same code for both.

mod backend;
mod counters;
mod cuda;
mod emulator;
mod kernels;
mod keys;
mod layout;
mod queue;

use offload::{Choice, Module};

static MODULE: Module = Module {
    name: "gpu",
    backends: &[
        Choice { name: "cuda", configure: cuda::configure },
        Choice { name: "emulated", configure: emulator::configure },
        offload::THREADS,
    ],
};

offload::provider!(MODULE);
