//! Decides when callers that loop travel together, in one write and often in one read.
//!
//! A write or a wake-up costs several times what a call's own work does. So a looping caller's
//! request is held while others are about to call too, and the last of them writes for all. There
//! are three steps, each dropped for a while when it has cost too much time:
//!
//! 1. Wait for callers that have their replies, and need only a processor.
//! 2. Wait for replies too, if the peer answers a whole convoy at much the same moment.
//! 3. If it reliably does, the writer sleeps until all the replies can be there, and reads once.
//!
//! This module owns no socket and reads no clock. Whoever opens a convoy keeps its time limit.

use std::mem;
use std::time::{Duration, Instant};

use crate::ids::CallId;

/// No request is held for longer, and no reply is left unread for longer.
pub(crate) const PATIENCE: Duration = Duration::from_millis(1);

/// How long a convoy that waits for replies may take to gather, on average.
const ALLOWANCE: Duration = Duration::from_micros(100);

/// Step 3 hides how far apart the replies come, so it spends credit that only step 2 earns.
const FARE: Duration = Duration::from_micros(2);
const FIRST_CREDIT: Duration = Duration::from_millis(1);
const CREDIT_TO_READ_ONCE: Duration = Duration::from_micros(1500);
const MOST_CREDIT: Duration = Duration::from_millis(2);

const REST_FROM_CALLERS: Duration = Duration::from_millis(20);
const REST_FROM_REPLIES: Duration = Duration::from_millis(100);

const LARGEST: usize = 64;

pub(crate) struct Convoy {
    gathering: Option<Gathering>,
    /// Looping callers that have been given their replies, and have yet to call again.
    roused: usize,
    /// What convoys have left of their allowance.
    credit: Duration,
    /// The last convoy took step 3, so the next one's gathering says nothing about the peer.
    read_once: bool,
    waits_for_callers_from: Option<Instant>,
    waits_for_replies_from: Option<Instant>,
    shortest_reply: usize,
}

struct Gathering {
    opener: CallId,
    since: Instant,
    size: usize,
}

/// What becomes of a looping caller's request.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// It is no part of a convoy.
    Alone,
    /// It is held. Its caller must [`close`](Convoy::close) the convoy within [`PATIENCE`].
    First,
    /// It is held.
    Middle,
    /// It completes a convoy of this size, which its caller is to write.
    Last { size: usize },
}

impl Convoy {
    pub(crate) fn new() -> Self {
        Self {
            gathering: None,
            roused: 0,
            credit: FIRST_CREDIT,
            read_once: false,
            waits_for_callers_from: None,
            waits_for_replies_from: None,
            shortest_reply: usize::MAX,
        }
    }

    /// While it is, no request is to be written.
    pub(crate) fn is_gathering(&self) -> bool {
        self.gathering.is_some()
    }

    /// Notes that a looping caller has been given a reply of this length.
    pub(crate) fn rouse(&mut self, reply_len: usize) {
        self.roused += 1;
        self.shortest_reply = self.shortest_reply.min(reply_len);
    }

    /// Notes a call that must not be held, and so takes the convoy with it.
    pub(crate) fn overtake(&mut self) -> Place {
        self.roused = self.roused.saturating_sub(1);
        self.gathering = None;
        Place::Alone
    }

    /// Notes a looping caller's call. The counts are of the other calls.
    pub(crate) fn join(
        &mut self,
        id: CallId,
        now: Instant,
        waiting: usize,
        in_flight: usize,
    ) -> Place {
        let would_hold_others = waiting > 0 && !self.is_gathering();
        if would_hold_others || Some(now) < self.waits_for_callers_from {
            return self.overtake();
        }
        self.roused = self.roused.saturating_sub(1);
        let awaited = self.roused + usize::from(self.waits_for_replies(now)) * in_flight;
        let gathering = self.gathering.get_or_insert(Gathering {
            opener: id,
            since: now,
            size: 0,
        });
        gathering.size += 1;
        match gathering.size {
            1 if awaited > 0 => Place::First,
            ..LARGEST if awaited > 0 => Place::Middle,
            size => {
                let since = gathering.since;
                self.gathering = None;
                // One that has waited for nobody says nothing about the peer.
                if size > 1 {
                    self.settle(since, now);
                }
                Place::Last { size }
            }
        }
    }

    /// For the reader of a convoy that has only its own calls in flight: how many bytes to wait for.
    pub(crate) fn reply_bytes(&mut self, size: usize) -> usize {
        self.read_once = size > 1 && self.credit >= CREDIT_TO_READ_ONCE;
        let replies = if self.read_once { size } else { 0 };
        self.shortest_reply.saturating_mul(replies)
    }

    /// Lets the convoy go as it is, if the one that this call opened is still gathering.
    pub(crate) fn close(&mut self, opener: CallId, now: Instant) -> bool {
        let Some(gathering) = self.gathering.take_if(|it| it.opener == opener) else {
            return false;
        };
        if self.roused > 0 {
            // Some have left their loops.
            self.roused = 0;
            self.waits_for_callers_from = Some(now + REST_FROM_CALLERS);
        }
        self.read_once = false;
        self.settle(gathering.since, now);
        true
    }

    /// Notes that a reader has waited in vain for all of `reply_bytes`.
    pub(crate) fn fall_short(&mut self) {
        (self.credit, self.read_once) = (self.credit.min(FIRST_CREDIT), false);
    }

    fn waits_for_replies(&self, now: Instant) -> bool {
        Some(now) >= self.waits_for_replies_from
    }

    /// Accounts for a convoy that has gathered from `since` until `now`.
    fn settle(&mut self, since: Instant, now: Instant) {
        if mem::take(&mut self.read_once) {
            self.credit = self.credit.saturating_sub(FARE);
        } else if self.waits_for_replies(now) {
            let left = (self.credit + ALLOWANCE).checked_sub(now.saturating_duration_since(since));
            self.credit = left.map_or(FIRST_CREDIT, |left| left.min(MOST_CREDIT));
            if left.is_none() {
                self.waits_for_replies_from = Some(now + REST_FROM_REPLIES);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: usize = 40;
    const MICRO: Duration = Duration::from_micros(1);

    /// A convoy, and a clock that moves only when it is told to.
    struct Road {
        convoy: Convoy,
        now: Instant,
    }

    impl Road {
        fn new() -> Self {
            Self {
                convoy: Convoy::new(),
                now: Instant::now(),
            }
        }

        fn join(&mut self, id: u64, waiting: usize, in_flight: usize) -> Place {
            self.convoy.join(CallId(id), self.now, waiting, in_flight)
        }

        /// Two calls are in flight. Their callers get replies `gap` apart, and call again at once.
        /// Returns the bytes to wait for, or `None` if the first did not wait for the second.
        fn round(&mut self, gap: Duration) -> Option<usize> {
            self.convoy.rouse(REPLY);
            let first = self.join(1, 0, 1);
            self.now += gap;
            self.convoy.rouse(REPLY + 5);
            if first != Place::First {
                self.convoy.overtake();
                return None;
            }
            assert_eq!(self.join(2, 1, 0), Place::Last { size: 2 });
            Some(self.convoy.reply_bytes(2))
        }
    }

    #[test]
    fn a_lone_caller_is_never_held_and_earns_nothing() {
        let mut road = Road::new();
        for id in 0..100 {
            road.convoy.rouse(REPLY);
            assert_eq!(road.join(id, 0, 0), Place::Last { size: 1 });
            assert_eq!(road.convoy.reply_bytes(1), 0);
        }
        assert_eq!(road.round(MICRO), Some(0));
    }

    #[test]
    fn the_last_caller_back_writes_for_all() {
        let mut road = Road::new();
        (0..3).for_each(|_| road.convoy.rouse(REPLY));
        assert_eq!(road.join(1, 0, 0), Place::First);
        assert_eq!(road.join(2, 1, 0), Place::Middle);
        assert!(road.convoy.is_gathering());
        assert_eq!(road.join(3, 2, 0), Place::Last { size: 3 });
        assert!(!road.convoy.is_gathering());
    }

    #[test]
    fn a_full_convoy_waits_for_nobody() {
        let mut road = Road::new();
        for waiting in 0..LARGEST - 1 {
            road.join(waiting as u64, waiting, 1);
        }
        assert_eq!(road.join(99, LARGEST - 1, 1), Place::Last { size: LARGEST });
    }

    #[test]
    fn other_calls_are_never_held() {
        let mut road = Road::new();
        assert_eq!(road.join(1, 1, 1), Place::Alone);
        assert_eq!(road.join(2, 0, 1), Place::First);
        assert_eq!(road.convoy.overtake(), Place::Alone);
        assert!(!road.convoy.is_gathering());
    }

    #[test]
    fn a_caller_that_does_not_come_back_is_waited_for_once() {
        let mut road = Road::new();
        (0..2).for_each(|_| road.convoy.rouse(REPLY));
        assert_eq!(road.join(1, 0, 0), Place::First);
        road.now += PATIENCE;
        assert!(!road.convoy.close(CallId(0), road.now));
        assert!(road.convoy.close(CallId(1), road.now));
        assert_eq!(road.join(2, 0, 0), Place::Alone);
        road.now += REST_FROM_CALLERS;
        assert_eq!(road.join(3, 0, 0), Place::Last { size: 1 });
    }

    #[test]
    fn replies_that_come_far_apart_are_seldom_waited_for() {
        let mut road = Road::new();
        let rounds: Vec<_> = (0..10_000).map(|_| road.round(400 * MICRO)).collect();
        let waited: Vec<_> = rounds.into_iter().flatten().collect();
        assert!((100..200).contains(&waited.len()), "{}", waited.len());
        assert!(waited.iter().all(|&bytes| bytes == 0));
    }

    #[test]
    fn replies_that_come_together_are_mostly_read_once_but_still_timed() {
        let mut road = Road::new();
        let rounds: Vec<_> = (0..1000).map(|_| road.round(50 * MICRO)).collect();
        let count = |bytes| rounds.iter().filter(|&&it| it == Some(bytes)).count();
        assert_eq!(count(0) + count(2 * REPLY), 1000);
        assert!((30..70).contains(&count(0)), "{}", count(0));

        road.convoy.fall_short();
        assert_eq!(road.round(50 * MICRO), Some(0));
    }
}
