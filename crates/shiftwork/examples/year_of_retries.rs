//! Tests a retry loop against an outage of a year, in milliseconds. It needs the feature `sim`.

use std::time::{Duration, Instant};

use shiftwork::{Pool, sim, task, time};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// The code under test, which knows nothing of virtual time. Returns how many attempts it made.
fn retry(attempt: impl Fn() -> bool) -> Result<u32, task::Cancelled> {
    let (mut attempts, mut pause) = (1, Duration::from_secs(1));
    while !attempt() {
        task::sleep(pause)?;
        attempts += 1;
        pause = DAY.min(pause * 2);
    }
    Ok(attempts)
}

fn main() {
    let real_start = Instant::now();
    let (attempts, waited) = sim::run(|| {
        let (pool, start) = (Pool::single(), time::now());
        let service_is_back = move || time::now() >= start + 365 * DAY;
        let delivery = pool.submit(move || retry(service_is_back)).unwrap();
        (delivery.join().unwrap().unwrap(), time::now() - start)
    });

    assert!(waited < 366 * DAY, "it must notice within a day");
    let days = waited.div_duration_f64(DAY);
    println!(
        "{attempts} attempts over {days:.1} days, tested in {:.1?}",
        real_start.elapsed()
    );
}
