//! The pool, queue and timer beside their peers. `--help` lists the options.
//!
//! Shiftwork runs with its default settings and features; each peer with its best ordinary ones.

mod any_pool;
mod any_timer;
mod heap;
mod java;
mod load;
mod metrics;
mod pool;
mod queue;
mod tally;
mod timer;
mod work;

use harness::Bench;

#[global_allocator]
static ALLOCATOR: heap::Metered = heap::Metered;

fn main() {
    let mut bench = Bench::from_args();
    pool::measure(&mut bench);
    work::measure(&mut bench);
    queue::measure(&mut bench);
    timer::measure(&mut bench);
    bench.finish();
}
