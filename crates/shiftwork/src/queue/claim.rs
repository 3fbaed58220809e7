//! Decides which hand-off queue gets a waiting select.
//!
//! At capacity 0 a put succeeds only if somebody takes the item. A select waits on several queues
//! and takes one item, so a putter must bind it first, and only one putter can.

use std::task::Waker;

use crate::primitives::Mutex;
use crate::wait;

/// One sleep of one select.
pub(super) struct Claim {
    state: Mutex<State>,
    waker: Waker,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    /// To the arm of this number.
    Bound(usize),
    Closed,
}

impl Claim {
    pub(super) fn new(waker: Waker) -> Self {
        let state = Mutex::new(State::Open);
        Self { state, waker }
    }

    pub(super) fn waker(&self) -> Waker {
        self.waker.clone()
    }

    pub(super) fn wake(&self) {
        wait::wake(self.waker());
    }

    /// For a putter. Says whether the select is now sure to try `arm` before any other.
    pub(super) fn bind(&self, arm: usize) -> bool {
        let mut state = self.state.lock();
        let is_open = *state == State::Open;
        if is_open {
            *state = State::Bound(arm);
        }
        is_open
    }

    /// For the select, before it takes anything. Gives the arm that it has been bound to.
    pub(super) fn close(&self) -> Option<usize> {
        match std::mem::replace(&mut *self.state.lock(), State::Closed) {
            State::Bound(arm) => Some(arm),
            State::Open | State::Closed => None,
        }
    }
}
