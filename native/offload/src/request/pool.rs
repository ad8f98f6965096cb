//! Keys and nonces that the back end makes ahead. Taking one removes it, so none is used twice.

use std::sync::Mutex;

use ossl_glue::Secret;

use crate::config::config;
use crate::process::lock;
use crate::work::Outcome;

#[derive(Default)]
pub struct Pool(Mutex<Stock>);

#[derive(Default)]
struct Stock {
    /// Each is a request's input and then its output.
    ready: Vec<Secret>,
    ordered: usize,
}

impl Pool {
    /// Also returns how many to order now. A pool is filled only as it is used, a batch for each
    /// taking, so an unused one costs nothing.
    pub fn take(&self, may_order: impl FnOnce() -> bool) -> (Option<Secret>, usize) {
        let size = config().pool_size;
        let order = config().batch_size.min(size.div_ceil(2));
        let mut stock = lock(&self.0);
        let taken = stock.ready.pop();
        // Few are on order at once, since callers' requests queue behind them.
        let wanted = stock.ready.len() + stock.ordered + order <= size && stock.ordered <= size / 4;
        let order = if wanted && may_order() { order } else { 0 };
        stock.ordered += order;
        (taken, order)
    }

    pub fn cancel(&self, count: usize) {
        lock(&self.0).ordered -= count;
    }

    pub(super) fn receive(&self, input: &[u8], outcome: Outcome) {
        let entry = outcome.map(|output| Secret::new([input, &output].concat()));
        let mut stock = lock(&self.0);
        stock.ordered -= 1;
        stock.ready.extend(entry);
    }
}
