//! Tells a thread that calls in a tight loop from one that has other things to do.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A call is prompt if it comes this soon after its thread's last one on the same client.
const PROMPT: Duration = Duration::from_micros(50);

/// A thread loops from this score on. Each prompt call adds one, up to twice as much.
const LOOPING: u8 = 16;

thread_local! {
    static LAST: Cell<Option<(Habit, Instant)>> = const { Cell::new(None) };
}

/// How one thread has been calling one client.
#[derive(Clone, Copy)]
pub(crate) struct Habit {
    client: usize,
    score: u8,
}

impl Habit {
    /// For a call that this thread begins `now`. `client` tells one client from another.
    pub(crate) fn of_this_thread(client: usize, now: Instant) -> Self {
        let score = match LAST.take().filter(|(last, _)| last.client == client) {
            Some((last, ended)) if now <= ended + PROMPT => (last.score + 1).min(2 * LOOPING),
            // Once may be the scheduler's doing.
            Some((last, _)) => last.score / 2,
            None => 0,
        };
        Self { client, score }
    }

    pub(crate) fn loops(self) -> bool {
        self.score >= LOOPING
    }

    /// Notes that the call has its reply.
    pub(crate) fn keep(self, now: Instant) {
        LAST.set(Some((self, now)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes calls that take no time, `gap` apart, and says whether the last one loops.
    fn call(now: &mut Instant, client: usize, calls: u8, gap: Duration) -> bool {
        let each = (0..calls).map(|_| {
            *now += gap;
            let habit = Habit::of_this_thread(client, *now);
            habit.keep(*now);
            habit.loops()
        });
        each.fold(false, |_, loops| loops)
    }

    #[test]
    fn a_thread_loops_after_a_run_of_prompt_calls_to_one_client() {
        let now = &mut Instant::now();
        assert!(!call(now, 1, 100, 2 * PROMPT));
        assert!(!call(now, 1, LOOPING - 1, PROMPT));
        assert!(call(now, 1, 1, PROMPT));
        assert!(!call(now, 2, 1, PROMPT));
    }

    #[test]
    fn a_long_loop_outlasts_one_late_call_but_not_two() {
        let now = &mut Instant::now();
        assert!(call(now, 1, 200, PROMPT));
        assert!(call(now, 1, 1, 2 * PROMPT));
        assert!(!call(now, 1, 1, 2 * PROMPT));
    }
}
