//! Many operations in flight, each resumed when a descriptor that it waits for can be read.

use std::mem::take;
use std::os::fd::RawFd;

use super::Driver;
use super::meter::Meter;
use crate::library::openssl::job::Job;
use crate::problem::{Result, failed};
use crate::shared::now;
use crate::sys::Poller;
use crate::workload::Workload;

/// How long a job rests that paused without naming a descriptor.
const RETRY_MS: i64 = 1;

pub struct Pipeline {
    slots: Vec<Slot>,
    /// A stack, so that operations which never pause keep to one slot and its buffers.
    idle: Vec<usize>,
    /// By descriptor. Jobs may share one.
    watches: Vec<Watch>,
    unwatched: Vec<usize>,
    poller: Poller,
}

struct Slot {
    job: Job,
    began: u64,
    descriptors: Vec<RawFd>,
    succeeded: bool,
}

#[derive(Clone, Default)]
struct Watch {
    /// It stays so between operations, which saves two system calls for each.
    registered: bool,
    waiting: Vec<usize>,
}

impl Pipeline {
    pub fn new(workloads: Vec<Box<dyn Workload>>) -> Result<Self> {
        let slot = |job| Slot { job, began: 0, descriptors: Vec::new(), succeeded: false };
        let slots = workloads.into_iter().map(|it| Job::new(it).map(slot));
        let slots = slots.collect::<Result<Vec<_>>>()?;
        Ok(Self {
            idle: (0..slots.len()).rev().collect(),
            slots,
            watches: Vec::new(),
            unwatched: Vec::new(),
            poller: Poller::new()
                .map_err(|it| failed(format!("cannot make an event loop: {it}")))?,
        })
    }

    fn in_flight(&self) -> usize {
        self.slots.len() - self.idle.len()
    }

    /// Starts operations until all slots are busy, or one ends without pausing.
    fn fill(&mut self, meter: &mut Meter) -> Result<()> {
        while let Some(index) = self.idle.pop() {
            meter.peak_in_flight = meter.peak_in_flight.max(self.in_flight());
            self.slots[index].began = now();
            if self.advance(index, meter)? {
                break;
            }
            meter.paused += 1;
        }
        Ok(())
    }

    /// Resumes the jobs that are ready, after waiting for one if `patient`.
    fn collect(&mut self, patient: bool, meter: &mut Meter) -> Result<()> {
        let patience_ms = (!self.unwatched.is_empty()).then_some(RETRY_MS);
        for descriptor in self.poller.wait(if patient { patience_ms } else { Some(0) }) {
            let watch = &mut self.watches[descriptor as usize];
            if watch.waiting.is_empty() {
                watch.registered = false;
                self.poller.forget(descriptor);
            }
            for index in take(&mut watch.waiting) {
                for &other in &self.slots[index].descriptors {
                    self.watches[other as usize].waiting.retain(|&it| it != index);
                }
                self.advance(index, meter)?;
            }
        }
        take(&mut self.unwatched).into_iter().try_for_each(|it| self.advance(it, meter).map(drop))
    }

    /// Returns whether the operation ended.
    fn advance(&mut self, index: usize, meter: &mut Meter) -> Result<bool> {
        let slot = &mut self.slots[index];
        let Some(outcome) = slot.job.advance() else {
            return self.park(index).map(|()| false);
        };
        let ended = now();
        slot.succeeded = meter.count(outcome);
        if slot.succeeded {
            meter.record_latency(ended - slot.began);
        }
        meter.tick(ended);
        self.idle.push(index);
        Ok(true)
    }

    fn park(&mut self, index: usize) -> Result<()> {
        let Slot { job, descriptors, .. } = &mut self.slots[index];
        // A descriptor that is new to the job may have the number of one that was closed.
        let any_new = job.descriptors(descriptors);
        descriptors.retain(|&it| it >= 0);
        descriptors.sort_unstable();
        descriptors.dedup();
        if descriptors.is_empty() {
            self.unwatched.push(index);
        }
        for &descriptor in &*descriptors {
            if self.watches.len() <= descriptor as usize {
                self.watches.resize(descriptor as usize + 1, Watch::default());
            }
            let watch = &mut self.watches[descriptor as usize];
            if any_new || !watch.registered {
                let watched = self.poller.watch(descriptor);
                watched.map_err(|it| failed(format!("cannot wait for a paused job: {it}")))?;
                watch.registered = true;
            }
            watch.waiting.push(index);
        }
        Ok(())
    }

    fn drain(&mut self, meter: &mut Meter) -> Result<()> {
        while self.in_flight() > 0 {
            self.collect(true, meter)?;
        }
        Ok(())
    }
}

impl Driver for Pipeline {
    fn round(&mut self, meter: &mut Meter) -> Result<()> {
        for slot in &mut self.slots {
            slot.succeeded = false;
            slot.job.workload().into_iter().for_each(Workload::rewind);
        }
        self.fill(meter)?;
        self.drain(meter)
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        self.slots.iter_mut().for_each(|slot| slot.succeeded = false);
        while meter.wants_more() {
            self.fill(meter)?;
            if self.in_flight() > 0 {
                self.collect(self.idle.is_empty(), meter)?;
            }
        }
        self.drain(meter)
    }

    fn succeeded(&mut self) -> Vec<&mut dyn Workload> {
        self.slots.iter_mut().filter(|it| it.succeeded).filter_map(|it| it.job.workload()).collect()
    }
}
