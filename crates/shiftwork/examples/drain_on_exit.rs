//! A platform finishes what it has accepted before the process exits, and refuses what comes later.

use std::error::Error;
use std::time::Duration;

use shiftwork::{Platform, time};

fn main() -> Result<(), Box<dyn Error>> {
    let platform = Platform::new();
    let writers = platform.pool("writer", |pool| pool.threads(1..=1))?;

    for page in 1..=3 {
        writers.execute(move || {
            time::sleep(Duration::from_millis(100));
            println!("saved page {page}");
        })?;
    }
    let backup = platform
        .timer()
        .submit_after(Duration::from_secs(3600), || ())?;

    println!("ending");
    platform.terminate_timeout(Duration::from_secs(5))?;

    if let Err(why) = backup.join() {
        println!("the backup, due in an hour: {why}");
    }
    if let Err(why) = platform.execute(|| ()) {
        println!("a late task: {why}");
    }
    Ok(())
}
