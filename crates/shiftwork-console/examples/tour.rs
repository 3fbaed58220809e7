//! A busy program with a console to look at: `cargo run -p shiftwork-console --example tour`.
//!
//! It takes an address to listen on, and stops when you press Enter.

use std::error::Error;
use std::time::Duration;
use std::{env, io};

use shiftwork::{Platform, Queue, Schedule, WhenFull, task};
use shiftwork_console::Console;

fn main() -> Result<(), Box<dyn Error>> {
    let address = env::args()
        .nth(1)
        .unwrap_or_else(|| "127.0.0.1:7070".to_owned());
    let platform = Platform::new();
    let uploads = Queue::bounded(200);

    let console = Console::builder()
        .title("Photo shop")
        .allow_tuning(true)
        .start(address)?;
    console.watch_platform(&platform);
    console.watch_queue("uploads", &uploads);

    arrive_in_waves(&platform, uploads.clone())?;
    make_thumbnails(&platform, uploads)?;
    get_stuck(&platform)?;

    println!("Open {} and press Enter to stop.", console.url());
    io::stdin().read_line(&mut String::new())?;
    // The stuck task would hold up a plain drop.
    platform.terminate_timeout(Duration::from_millis(500))?;
    Ok(())
}

fn arrive_in_waves(platform: &Platform, uploads: Queue<u64>) -> Result<(), Box<dyn Error>> {
    let (mut tick, mut photo) = (0.0_f64, 0);
    platform.timer().repeat(every(20), move || {
        tick += 1.0;
        for _ in 0..(3.5 - 2.5 * (tick / 300.0).cos() + fastrand::f64()) as u32 {
            photo += 1;
            // A full queue turns the upload away.
            let _ = uploads.try_put(photo);
        }
    })?;
    Ok(())
}

/// At the crest of each wave, the pool grows to nine threads and then rejects.
fn make_thumbnails(platform: &Platform, uploads: Queue<u64>) -> Result<(), Box<dyn Error>> {
    let pool = platform.pool("thumbnails", |pool| {
        pool.threads(3..=9)
            .queue_capacity(20)
            .keep_alive(Duration::from_secs(3))
            .when_full(WhenFull::Reject)
    })?;
    platform.timer().repeat(every(19), move || {
        for photo in std::iter::from_fn(|| uploads.try_take().ok()).take(5) {
            let work = Duration::from_millis(20 + fastrand::u64(0..40));
            let _ = pool
                .task()
                .name(format!("photo-{photo}.jpg"))
                .execute(move || task::sleep(work).unwrap_or(()));
        }
    })?;
    Ok(())
}

fn get_stuck(platform: &Platform) -> Result<(), Box<dyn Error>> {
    let pool = platform.pool("reports", |pool| {
        pool.threads(1..=2).on_stuck(Duration::from_secs(5), |_| {})
    })?;
    pool.task()
        .name("yearly report")
        .execute(|| task::sleep(Duration::from_secs(3600)).unwrap_or(()))?;
    Ok(())
}

fn every(millis: u64) -> Schedule {
    Schedule::fixed_rate(Duration::from_millis(millis))
}
