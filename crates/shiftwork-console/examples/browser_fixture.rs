//! The program that `interop/browser` points Chromium at. For one to learn from, see `tour.rs`.
//!
//! It prints its console's address. Then each line of its input is the name of a task to submit,
//! which runs until the input ends, unless it is called `brief`.

use std::error::Error;
use std::time::Duration;
use std::{env, io};

use shiftwork::{Pool, Queue, Timer, WhenFull};
use shiftwork_console::Console;

fn main() -> Result<(), Box<dyn Error>> {
    let option = |name| env::var(name).ok();
    let mut console = Console::builder().allow_tuning(option("TUNING").is_some());
    if let Some(key) = option("KEY") {
        console = console.key(key);
    }
    let console = console.start(format!(
        "127.0.0.1:{}",
        option("PORT").unwrap_or("0".into())
    ))?;

    let pool = Pool::builder()
        .name(option("POOL").unwrap_or("sender".into()))
        .threads(3..=9)
        .queue_capacity(1)
        .when_full(WhenFull::Reject)
        .on_stuck(Duration::from_secs(2), |_| {})
        .build()?;
    let gate = Queue::<()>::bounded(1);
    let timer = Timer::builder().name("alarms").build();
    timer.after(Duration::from_secs(3600), || {})?;
    if option("EMPTY").is_none() {
        console.watch_pool(&pool);
        console.watch_queue("gate", &gate);
        console.watch_timer(&timer);
    }
    println!("{}", console.url());

    for name in io::stdin().lines().map_while(Result::ok) {
        let gate = (name != "brief").then(|| gate.clone());
        // The test provokes rejections, and reads them off the page.
        let _ = pool
            .task()
            .name(name)
            .execute(move || _ = gate.map(|gate| gate.take()));
    }
    gate.close();
    Ok(())
}
