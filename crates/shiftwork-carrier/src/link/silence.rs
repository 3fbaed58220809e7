//! Notices a gateway that answers heartbeats and no submissions.
//!
//! Reconnecting forfeits the late answers, and one hiccup times out a whole window at once. So
//! timeouts count in rounds: a submission belongs to the round in which it was written, and the first
//! of those to time out ends that round.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const ROUNDS: u32 = 3;

/// The rounds that have ended since the gateway last answered.
#[derive(Default)]
pub(super) struct Silence(AtomicU32);

impl Silence {
    pub(super) fn round(&self) -> u32 {
        self.0.load(Relaxed)
    }

    pub(super) fn reset(&self) {
        self.0.store(0, Relaxed);
    }

    /// Takes note of a timeout, and says whether to give up on the connection.
    pub(super) fn timed_out(&self, round: u32) -> bool {
        let next = (round + 1) % ROUNDS;
        self.0
            .compare_exchange(round, next, Relaxed, Relaxed)
            .is_ok()
            && next == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of a window of submissions, all timing out, ask for a new connection.
    fn lose_a_window(silence: &Silence) -> usize {
        let window = [silence.round(); 16].into_iter();
        window.filter(|&round| silence.timed_out(round)).count()
    }

    #[test]
    fn the_third_window_in_a_row_asks_once_for_a_new_connection() {
        let silence = Silence::default();
        assert_eq!(
            [(); 6].map(|()| lose_a_window(&silence)),
            [0, 0, 1, 0, 0, 1]
        );
    }

    #[test]
    fn an_answer_starts_the_count_again() {
        let silence = Silence::default();
        assert_eq!([(); 2].map(|()| lose_a_window(&silence)), [0, 0]);
        let written_before = silence.round();
        silence.reset();
        assert!(!silence.timed_out(written_before));
        assert_eq!([(); 3].map(|()| lose_a_window(&silence)), [0, 0, 1]);
    }
}
