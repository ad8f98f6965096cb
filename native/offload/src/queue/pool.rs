//! Keys and nonces that the back end makes ahead. Taking one removes it, so none is used twice.

use std::sync::Mutex;

use ossl_glue::Secret;

use super::Queue;
use super::slot::{Outcome, Purpose, Slot, Waker, Work};
use crate::config::config;
use crate::counts::Event;
use crate::operation::Operation;
use crate::process::lock;
use crate::submit;

#[derive(Default)]
pub struct Pool(Mutex<Stock>);

#[derive(Default)]
struct Stock {
    /// Each is a request's input and then its output.
    ready: Vec<Secret>,
    ordered: usize,
}

impl Queue {
    /// A pool is filled only as it is used, a batch for each taking, so an unused one costs nothing.
    pub fn take_from_pool(&'static self, operation: Operation) -> Option<Secret> {
        let (size, pool) = (config().pool_size, self.pool(operation));
        let order = config().batch_size.min(size.div_ceil(2));
        let mut stock = lock(&pool.0);
        let taken = stock.ready.pop();
        // Few are on order at once, since callers' requests queue behind them.
        let wanted = stock.ready.len() + stock.ordered + order <= size && stock.ordered <= size / 4;
        if wanted && self.admits(true) {
            stock.ordered += order;
            drop(stock);
            self.order(operation, order);
        }
        config().counts.note(if taken.is_some() { Event::PoolHits } else { Event::PoolMisses });
        taken
    }

    fn order(&'static self, operation: Operation, count: usize) {
        let inputs = submit::random_inputs(operation, count).unwrap_or_default();
        lock(&self.pool(operation).0).ordered -= count - inputs.len();
        let slot = |input| {
            let slot = Slot::new(self, Work::without_key(operation, input), Purpose::Pool);
            slot.set_waker(Waker::Pool);
            slot
        };
        self.push_all(operation, inputs.into_iter().map(slot).collect::<Vec<_>>());
    }
}

impl Pool {
    pub(super) fn receive(&self, input: &[u8], outcome: Outcome) {
        let entry = outcome.map(|output| Secret::new([input, &output].concat()));
        let mut stock = lock(&self.0);
        stock.ordered -= 1;
        stock.ready.extend(entry);
    }
}
