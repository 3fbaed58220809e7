//! An alarm that is snoozed once, beside a tick that repeats and a reminder that is cancelled.

use std::error::Error;
use std::time::{Duration, Instant};

use shiftwork::{Schedule, Timer, task, time};

fn main() -> Result<(), Box<dyn Error>> {
    let (timer, start) = (Timer::new(), Instant::now());
    let say = move |what: &str| println!("{:>4} ms  {what}", start.elapsed().as_millis());
    let millis = Duration::from_millis;

    timer.repeat(Schedule::fixed_rate(millis(200)), move || say("tick"))?;
    let reminder = timer.after(millis(1000), move || say("you are late"))?;
    let (ring, rung) = task::promise();
    let alarm = timer.after(millis(500), || ring.complete(()))?;

    time::sleep(millis(300));
    alarm.reset(millis(400));
    say("snoozed for 400 ms");

    rung.join()?;
    say("ring");
    reminder.cancel();
    Ok(())
}
