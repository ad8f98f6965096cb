//! A ring of requests for each operation, and the dispatchers that empty them.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Instant;

use ossl_glue::Secret;
use rustix::process::{Resource, getrlimit};

use super::alarm::Alarm;
use crate::backend::{Batch, Stream};
use crate::config::config;
use crate::counts::{Cause, Event};
use crate::operation::Operation;
use crate::process::{self, lock};
use crate::request::{Health, Pool, Purpose, Request, Slot, Waker};
use crate::work::{self, Work};

/// What the application keeps below its limit on open files.
const RESERVED_DESCRIPTORS: u64 = 64;

pub struct Queue {
    pub health: Health,
    pub descriptor_ceiling: u64,
    pub(super) made: Instant,
    slots_taken: AtomicUsize,
    pools: [Pool; Operation::ALL.len()],
    pub(super) rings: Mutex<Rings>,
    /// One idle dispatcher sleeps on this, so that a batch costs one waking. There is none where
    /// the deadline is zero.
    pub(super) alarm: OnceLock<Alarm>,
    /// The other idle dispatchers wait on this.
    work_came: Condvar,
}

#[derive(Default)]
pub(super) struct Rings {
    pub(super) by_operation: [VecDeque<Arc<Slot>>; Operation::ALL.len()],
    /// Those that the watchdog has yet to meet.
    pub(super) unwatched: Vec<Weak<Slot>>,
    on_alarm: bool,
    alarm_due: Option<Instant>,
    on_condvar: usize,
}

impl Queue {
    /// What the CPU cannot do is worth sending even to a back end at fault.
    pub fn admits(&self, cpu_can: bool) -> bool {
        let overdue =
            self.health.started.get().is_none() && self.made.elapsed() > config().start_timeout;
        !self.health.has_given_up() && !overdue && (!cpu_can || self.health.admits())
    }

    pub fn push(&self, slot: Arc<Slot>, waker: Waker) {
        slot.set_waker(waker);
        self.push_all(slot.work.operation, [slot]);
    }

    /// `None` when callers hold all the slots.
    pub fn slot_for_caller(&'static self, work: Work) -> Option<Arc<Slot>> {
        Slot::for_caller(&self.health, &self.slots_taken, work)
    }

    pub fn take_from_pool(&'static self, operation: Operation) -> Option<Secret> {
        let pool = &self.pools[operation as usize];
        let (taken, order) = pool.take(|| self.admits(true));
        if order > 0 {
            let inputs = work::random_inputs(operation, order).unwrap_or_default();
            pool.cancel(order - inputs.len());
            let slot = |input| {
                let slot =
                    Slot::new(&self.health, Work::without_key(operation, input), Purpose::Pool);
                slot.set_waker(Waker::Pool(pool));
                slot
            };
            self.push_all(operation, inputs.into_iter().map(slot).collect::<Vec<_>>());
        }
        config().counts.note(if taken.is_some() { Event::PoolHits } else { Event::PoolMisses });
        taken
    }

    pub(super) fn new() -> Self {
        let limit = || {
            getrlimit(Resource::Nofile)
                .current
                .unwrap_or(u64::MAX)
                .saturating_sub(RESERVED_DESCRIPTORS)
        };
        Self {
            health: Health::default(),
            descriptor_ceiling: config().descriptor_ceiling.unwrap_or_else(limit),
            made: Instant::now(),
            slots_taken: AtomicUsize::new(0),
            pools: Default::default(),
            rings: Mutex::default(),
            alarm: OnceLock::new(),
            work_came: Condvar::new(),
        }
    }

    /// Costs a system call only for a ring's first request, and for the one that fills a batch.
    fn push_all(&self, operation: Operation, slots: impl IntoIterator<Item = Arc<Slot>>) {
        let (size, mut rings) = (config().batch_size, lock(&self.rings));
        let before = rings.by_operation[operation as usize].len();
        for slot in slots {
            rings.unwatched.push(Arc::downgrade(&slot));
            rings.by_operation[operation as usize].push_back(slot);
        }
        let filled = rings.by_operation[operation as usize].len() / size > before / size;
        if filled || before == 0 {
            self.call_dispatcher(rings);
        } else {
            drop(rings);
        }
        if self.health.has_given_up() {
            self.fail_all();
        }
    }

    pub(super) fn fail_all(&self) {
        let rings = std::mem::take(&mut lock(&self.rings).by_operation);
        for slot in rings.into_iter().flatten() {
            slot.finish(Err(Cause::Fault));
        }
    }

    /// The body of a dispatcher thread.
    pub(super) fn dispatch(&self, mut stream: Box<dyn Stream>) {
        loop {
            let mut slots = self.next_batch();
            process::before_exit(|| {
                slots.retain(|slot| slot.is_waiting());
                if slots.is_empty() {
                    return;
                }
                let (now, counts) = (Instant::now(), &config().counts);
                let waited = |slot: &Arc<Slot>| {
                    (*slot.sent.get_or_init(|| now) - slot.made).as_micros() as u64
                };
                counts.add(Event::QueueWaitUs, slots.iter().map(waited).sum());
                counts.batch(slots.len());
                run(&mut *stream, slots);
            });
        }
    }

    /// Sees to it that an idle dispatcher, if there is one, is up when the next batch is due.
    fn call_dispatcher(&self, mut rings: MutexGuard<Rings>) {
        if rings.on_alarm {
            self.set_alarm(&mut rings);
        } else if rings.on_condvar > 0 && rings.next_due().is_some() {
            drop(rings);
            self.work_came.notify_one();
        }
    }

    fn set_alarm(&self, rings: &mut Rings) {
        let earlier = |due: &Instant| rings.alarm_due.is_none_or(|set| *due < set);
        if let (Some(alarm), Some(due)) = (self.alarm.get(), rings.next_due().filter(earlier)) {
            rings.alarm_due = Some(due);
            alarm.set(due);
        }
    }

    fn next_batch(&self) -> Vec<Arc<Slot>> {
        let mut rings = lock(&self.rings);
        loop {
            if let Some(batch) = rings.take_batch() {
                self.call_dispatcher(rings);
                return batch;
            }
            if let Some(alarm) = self.alarm.get().filter(|_| !rings.on_alarm) {
                rings.on_alarm = true;
                self.set_alarm(&mut rings);
                drop(rings);
                alarm.sleep();
                rings = lock(&self.rings);
                (rings.on_alarm, rings.alarm_due) = (false, None);
            } else {
                rings.on_condvar += 1;
                let woken = self.work_came.wait(rings);
                rings = woken.unwrap_or_else(PoisonError::into_inner);
                rings.on_condvar -= 1;
            }
        }
    }
}

impl Rings {
    /// Of the rings that are full or past their deadline, the one that has waited longest goes.
    fn take_batch(&mut self) -> Option<Vec<Arc<Slot>>> {
        let (size, now) = (config().batch_size, Instant::now());
        let ready = |ring: &&mut VecDeque<Arc<Slot>>| due(ring).is_some_and(|due| due <= now);
        let rings = self.by_operation.iter_mut().filter(ready);
        let ring = rings.min_by_key(|ring| ring[0].made)?;
        let key = ring.front()?.work.key_id();
        let taken = ring.drain(..size.min(ring.len()));
        let (batch, others): (Vec<_>, Vec<_>) = taken.partition(|slot| slot.work.key_id() == key);
        others.into_iter().rev().for_each(|slot| ring.push_front(slot));
        Some(batch)
    }

    fn next_due(&self) -> Option<Instant> {
        self.by_operation.iter().filter_map(due).min()
    }
}

fn due(ring: &VecDeque<Arc<Slot>>) -> Option<Instant> {
    let (first, full) = (ring.front()?.made, ring.len() >= config().batch_size);
    Some(if full { first } else { first + config().deadline })
}

/// A panic drops the requests, which fails them.
pub(super) fn run(stream: &mut dyn Stream, slots: Vec<Arc<Slot>>) {
    let Work { operation, key, .. } = &slots[0].work;
    let batch = Batch {
        operation: *operation,
        key: key.as_ref().map(|key| Arc::clone(&key.parts)),
        requests: slots.into_iter().map(Request).collect(),
    };
    let _ = catch_unwind(AssertUnwindSafe(|| stream.run(batch)));
}
