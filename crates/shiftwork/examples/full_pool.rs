//! A pool fills its core threads, then its queue, then its extra threads, and hands the rest back.

use std::error::Error;

use shiftwork::{Pool, Queue, WhenFull};

fn main() -> Result<(), Box<dyn Error>> {
    let pool = Pool::builder()
        .name("sender")
        .threads(3..=9)
        .queue_capacity(1)
        .when_full(WhenFull::Reject)
        .build()?;

    // Each task waits until `hold` is dropped, which closes the queue.
    let (hold, released) = Queue::<()>::bounded(0).split();
    for number in 1..=11 {
        let released = released.clone();
        match pool.execute(move || _ = released.take()) {
            Ok(()) => {
                let stats = pool.stats();
                println!(
                    "task {number:>2}: threads {}, queued {}",
                    stats.threads, stats.queued
                );
            }
            Err(rejected) => println!("task {number:>2}: {rejected}"),
        }
    }

    drop(hold);
    pool.terminate();
    println!("completed {}", pool.stats().completed);
    Ok(())
}
