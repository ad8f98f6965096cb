//! From a batch of requests to a kernel's launch and back, on any device.

use std::sync::Arc;
use std::time::Instant;

use offload::{Backend, Batch, Operation, Request, SigningKey, Stream};

use crate::counters::{DeviceCounters, Occupancy};
use crate::kernels::{HEADER_BYTES, Kernel, status};
use crate::keys::Keys;
use crate::layout::{self, Layout};
use crate::queue::{Device, Queue};

pub struct Kernels<D> {
    device: D,
    streams: usize,
    counters: Arc<DeviceCounters>,
}

impl<D> Kernels<D> {
    pub fn new(device: D, streams: usize, counters: DeviceCounters) -> Self {
        Self { device, streams, counters: Arc::new(counters) }
    }
}

impl<D: Device> Backend for Kernels<D> {
    fn operations(&self) -> &[Operation] {
        Operation::LOCAL
    }

    fn start(&self, batch_size: usize) -> Result<Vec<Box<dyn Stream>>, String> {
        let room = |kernel: &Kernel| kernel.batch_bytes(batch_size).max(kernel.key_bytes());
        let buffer_bytes = layout::kernels().map(room).max().unwrap_or_default();
        let shared = Arc::new(Shared {
            batch_size,
            keys: Keys::new(),
            occupancy: Occupancy::new(self.streams, Instant::now()),
            counters: self.counters.clone(),
        });
        let stream = |queue| -> Box<dyn Stream> {
            let shared = shared.clone();
            Box::new(KernelStream { queue, shared })
        };
        let queues = self.device.open(self.streams, buffer_bytes)?;
        Ok(queues.into_iter().map(stream).collect())
    }
}

struct Shared<K> {
    batch_size: usize,
    keys: Keys<K>,
    occupancy: Occupancy,
    counters: Arc<DeviceCounters>,
}

struct KernelStream<Q: Queue> {
    queue: Q,
    shared: Arc<Shared<Q::Key>>,
}

impl<Q: Queue> Stream for KernelStream<Q> {
    fn run(&mut self, batch: Batch) {
        let Some(layout) = Layout::of(batch.operation) else {
            return batch.fail("no kernel does this operation");
        };
        match self.compute(&layout, batch.key.as_ref(), &batch.requests) {
            Ok(Some(used)) => {
                let kernel = layout.kernel;
                let (requests, results) =
                    used.split_at_mut(batch.requests.len() * kernel.request_bytes());
                requests.fill(0);
                let results = results.chunks_exact_mut(kernel.result_bytes());
                for (request, result) in batch.requests.into_iter().zip(results) {
                    answer(request, result, &layout);
                    // This also makes it no answer, should the next kernel not run.
                    result.fill(0);
                }
            }
            Ok(None) => {
                for request in batch.requests {
                    request.decline("the kernel cannot use this key");
                }
            }
            Err(why) => batch.fail(&why),
        }
    }
}

/// The last stream to go wipes the keys.
impl<Q: Queue> Drop for KernelStream<Q> {
    fn drop(&mut self) {
        if let Some(shared) = Arc::get_mut(&mut self.shared) {
            shared.keys.discard_all(&mut self.queue);
        }
    }
}

impl<Q: Queue> KernelStream<Q> {
    /// The requests and their results, or `None` if the kernel cannot use this key.
    fn compute(
        &mut self,
        layout: &Layout,
        owner: Option<&Arc<SigningKey>>,
        requests: &[Request],
    ) -> Result<Option<&mut [u8]>, String> {
        let Self { queue, shared } = self;
        let (kernel, count) = (layout.kernel, requests.len());
        let mut key = None;
        if kernel.key_bytes() > 0 {
            key = shared.keys.find(queue, kernel, owner, &shared.counters)?;
            if key.is_none() {
                return Ok(None);
            }
        }
        let packed = &mut queue.buffer()?[..count * kernel.request_bytes()];
        layout.pack(requests.iter().map(Request::input), packed)?;

        let full = count == shared.batch_size;
        shared.occupancy.begin(full, Instant::now());
        let launched = queue.launch(kernel, key.as_deref(), count);
        let busy_us = shared.occupancy.end(full, Instant::now());
        shared.counters.busy_for(busy_us);
        launched?;
        Ok(Some(&mut queue.buffer()?[..kernel.batch_bytes(count)]))
    }
}

/// A peer chooses the input, so a refused one must not pass for a fault of the device.
fn answer(request: Request, result: &[u8], layout: &Layout) {
    match result.first_chunk().copied().map(u32::from_le_bytes) {
        Some(status::OK) => request.complete(&result[HEADER_BYTES..][..layout.output_bytes]),
        Some(status::BAD_INPUT) => request.decline("the kernel refused the input"),
        Some(status::RETRY) => request.decline("the kernel could not use this randomness"),
        Some(status::CHECK_FAILED) => request.fail("a result failed its check on the device"),
        Some(status::NOT_RUN) => request.fail("the kernel left no result"),
        _ => request.fail("the kernel left a result with no known status"),
    }
}
