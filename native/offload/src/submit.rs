//! How an operation reaches the back end, or else the CPU.

use std::sync::Arc;

use ossl_glue::{Result, Secret};

use crate::config::config;
use crate::counts::{Cause, Event, Use};
use crate::job::Job;
use crate::operation::{Algorithm, Operation};
use crate::process::fill_random;
use crate::queue::{Outcome, Queue, Slot, Waker, Work};
use crate::{cpu, p256};

/// An operation without a key, on `parts` and as many random bytes as it needs beyond them.
pub fn compute(
    operation: Operation,
    parts: &[&[u8]],
    counted: &[(Algorithm, Use)],
) -> Result<Secret> {
    let work = || input(operation, parts).map(|input| Work::without_key(operation, input));
    match offload(true, work)? {
        Ok(output) => {
            config().counts.by_backend(counted);
            Ok(output)
        }
        Err(cause) => {
            config().counts.by_cpu(cause);
            cpu::compute(&work()?)
        }
    }
}

/// Waits for the back end's answer. `work` is called only if that is worth trying.
///
/// Callers should own as little as they can meanwhile: a job that is dropped frees nothing.
pub fn offload(cpu_can: bool, work: impl FnOnce() -> Result<Work>) -> Result<Outcome> {
    let job = Job::current();
    if job.is_none() && cpu_can && !config().wait_outside_jobs {
        return Ok(Err(Cause::NoJob));
    }
    let queue = Queue::get();
    if !queue.admits(cpu_can) {
        return Ok(Err(Cause::Fault));
    }
    let Some(slot) = Slot::for_caller(queue, work()?) else {
        return Ok(Err(Cause::Overload));
    };
    let slot = match job {
        Some(job) => match job.wait(queue, slot) {
            Ok(outcome) => return Ok(outcome),
            Err(_) if cpu_can => return Ok(Err(Cause::Descriptors)),
            Err(slot) => slot,
        },
        None => slot,
    };
    config().counts.note(Event::Blocked);
    queue.push(Arc::clone(&slot), Waker::Thread);
    Ok(slot.block())
}

/// A new key's random input and then its output: from the pool, or else made now.
pub fn new_key(operation: Operation, algorithm: Algorithm, may_wait: bool) -> Result<Secret> {
    let counted = [(algorithm, Use::Keygen)];
    if let Some(made) = from_pool(operation) {
        config().counts.by_backend(&counted);
        return Ok(made);
    }
    let seed = input(operation, &[])?;
    let output = if may_wait && (Job::current().is_some() || config().wait_outside_jobs) {
        compute(operation, &[&seed], &counted)?
    } else {
        config().counts.by_cpu(Cause::PoolEmpty);
        cpu::compute(&Work::without_key(operation, seed.clone()))?
    };
    Ok([&seed[..], &output].concat().into())
}

/// A random input and then its output, made ahead. It serves callers outside a job too.
pub fn from_pool(operation: Operation) -> Option<Secret> {
    (config().pool_size > 0).then(|| Queue::get().take_from_pool(operation))?
}

/// `parts`, and random bytes up to the operation's length.
pub fn input(operation: Operation, parts: &[&[u8]]) -> Result<Secret> {
    let given = parts.iter().map(|part| part.len()).sum();
    let length = operation.input_bytes().unwrap_or(given);
    // Sized once: growing would leave a copy behind that is never wiped.
    let mut input = Secret::new(Vec::with_capacity(length));
    parts.iter().for_each(|part| input.extend_from_slice(part));
    input.resize(length, 0);
    loop {
        fill_random(&mut input[given..])?;
        if is_valid(operation, &input) {
            return Ok(input);
        }
    }
}

/// Up to `count` inputs that are wholly random, for one system call.
pub fn random_inputs(operation: Operation, count: usize) -> Result<Vec<Secret>> {
    let length = operation.input_bytes().unwrap_or(1);
    let mut random = Secret::new(vec![0; count * length]);
    fill_random(&mut random)?;
    let valid = random.chunks(length).filter(|input| is_valid(operation, input));
    Ok(valid.map(|input| input.to_vec().into()).collect())
}

fn is_valid(operation: Operation, input: &[u8]) -> bool {
    operation != Operation::P256Nonce || p256::is_scalar(input)
}
