//! What a grid would cost a card. The virtual GPU's own times say nothing of that.

use std::sync::Mutex;

use ferry_counters::{Counter, Coverage, Sum, Totals};
use ferry_runtime::plugin::lock;
use ferry_runtime::{Context, Event, Operation, Tool};

/// Keeps the counts of the latest launch.
pub struct Counts {
    counter: &'static Counter,
    latest: Mutex<Option<Totals>>,
}

impl Counts {
    pub fn attach() -> &'static Self {
        let counter = Counter::attach(Coverage::Exact);
        let counts = &*Box::leak(Box::new(Self { counter, latest: Mutex::default() }));
        ferry_runtime::attach(counts);
        counts
    }

    pub fn take(&self) -> Option<Totals> {
        lock(&self.latest).take()
    }
}

impl Tool for Counts {
    fn on_event(&self, _: &Context, event: &Event<'_>) {
        if let Event::Submitted(_, Operation::Launch(launch)) = event {
            let mut sum = Sum::default();
            self.counter.take(launch).into_iter().for_each(|it| sum.add(self.counter, it));
            *lock(&self.latest) = sum.drain().map(|it| it.totals);
        }
    }
}

/// The work of a launch, spread over the part of the card that it fills. It serves only to rank.
pub fn cost(totals: &Totals) -> u64 {
    let one_thread = 1.0 / totals.resident_threads.max(1) as f64;
    (totals.weight() as f64 / totals.fill().max(one_thread)) as u64
}
