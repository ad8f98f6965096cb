//! One operation after another.

use super::Driver;
use super::meter::Meter;
use crate::problem::Result;
use crate::shared::now;
use crate::workload::Workload;

/// Quick operations run in strides of about this long, and only the first of each is timed, so that
/// clocks and bookkeeping stay under 1% of the work.
const STRIDE_NS: u64 = 20_000;

pub struct Serial {
    workload: Box<dyn Workload>,
    succeeded: bool,
}

impl Serial {
    pub fn new(workload: Box<dyn Workload>) -> Self {
        Self { workload, succeeded: false }
    }
}

impl Driver for Serial {
    fn round(&mut self, meter: &mut Meter) -> Result<()> {
        self.workload.rewind();
        self.succeeded = meter.count(self.workload.run());
        meter.tick(now());
        Ok(())
    }

    fn run(&mut self, meter: &mut Meter) -> Result<()> {
        let (clock_ns, mut stride) = (clock_cost_ns(), 1);
        while meter.wants_more() {
            let began = now();
            self.succeeded = meter.count(self.workload.run());
            let mut ended = now();
            if self.succeeded {
                meter.record_latency((ended - began).saturating_sub(clock_ns));
            }
            if stride > 1 {
                for _ in 1..stride {
                    self.succeeded = meter.count(self.workload.run());
                }
                ended = now();
            }
            meter.tick(ended);
            match ended - began {
                ..STRIDE_NS => stride *= 2,
                elapsed if elapsed > 4 * STRIDE_NS => stride = (stride / 2).max(1),
                _ => {}
            }
        }
        Ok(())
    }

    fn succeeded(&mut self) -> Vec<&mut dyn Workload> {
        if self.succeeded { vec![&mut *self.workload] } else { Vec::new() }
    }
}

/// What two readings of the clock add to whatever lies between them.
fn clock_cost_ns() -> u64 {
    let mut costs = [0; 101].map(|_| {
        let began = now();
        now() - began
    });
    costs.sort_unstable();
    costs[costs.len() / 2]
}
