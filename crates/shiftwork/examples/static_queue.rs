//! Producers and consumers around one queue that the whole process shares.

use std::sync::LazyLock;
use std::thread;

use shiftwork::Queue;

static ORDERS: LazyLock<Queue<u64>> = LazyLock::new(|| Queue::bounded(100));

fn main() {
    let consumers = [(); 2].map(|()| thread::spawn(|| ORDERS.iter().count()));

    thread::scope(|producers| {
        for _ in 0..3 {
            // A put waits while 100 orders are queued, so memory stays flat.
            producers.spawn(|| (0..10_000).try_for_each(|order| ORDERS.put(order)));
        }
    });

    // A static is never dropped, so it is closed by hand. The consumers drain it and end.
    ORDERS.close();
    let counts = consumers.map(|consumer| consumer.join().unwrap());
    println!(
        "the consumers took {counts:?}: {} orders",
        counts.iter().sum::<usize>()
    );
}
