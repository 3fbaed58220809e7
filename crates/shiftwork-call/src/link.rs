//! What one client's callers share with the I/O thread.
//!
//! One mutex guards it all. Under it nothing is encoded, decoded, written, woken or posted, and no
//! waiter is dropped.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use shiftwork::task::Promise;

use crate::caller::Caller;
use crate::error::{CallError, Cause, ErrorKind};
use crate::ids::{CallId, WireIds};
use crate::os::BatchWaker;
use crate::outlet::Outlet;
use crate::protocol::Protocol;
use crate::reactor::Notifier;
use crate::reader::{ReadAccess, Reader};
use crate::settings::Settings;
use crate::state::{State, Stats};
use crate::table::{Ended, Table};

pub(crate) type Outcome<P> = Result<<P as Protocol>::Incoming, CallError>;
pub(crate) type Callback<P> = Box<dyn FnOnce(Outcome<P>) + Send>;
pub(crate) type Guard<'a, P> = MutexGuard<'a, Shared<P>>;

/// Who waits for a call to end.
pub(crate) enum Waiter<P: Protocol> {
    /// A blocked caller, which is given the reply's frame to decode.
    Caller(Caller),
    /// A future, or a blocked caller in pool mode, for which the executor decodes.
    Promise(Promise<Outcome<P>>),
    Callback(Callback<P>),
    OneWay(Promise<Result<(), CallError>>),
}

pub(crate) struct Link<P: Protocol> {
    pub(crate) protocol: P,
    pub(crate) settings: Settings,
    pub(crate) ids: WireIds,
    pub(crate) notifier: Notifier,
    pub(crate) waker: BatchWaker,
    next_id: AtomicU64,
    shared: Mutex<Shared<P>>,
    state_changed: Condvar,
}

pub(crate) struct Shared<P: Protocol> {
    pub(crate) table: Table<Waiter<P>>,
    pub(crate) reader: Reader,
    /// Present while there is a connection.
    pub(crate) outlet: Option<Outlet>,
    pub(crate) state: State,
    /// How often `state` has changed.
    pub(crate) changes: u64,
    /// All but the gauges that the table knows.
    pub(crate) stats: Stats,
    /// Calls that have failed, for the I/O thread to tell.
    pub(crate) failed: Vec<(Waiter<P>, CallError)>,
    /// The session's next turn is no later than this.
    pub(crate) alarm: Instant,
    /// The executor is far behind, so no more calls that need it are taken on.
    pub(crate) congested: bool,
    pub(crate) reconnect: bool,
    /// When a graceful close runs out of time.
    pub(crate) close_by: Option<Instant>,
    pub(crate) closed_gracefully: bool,
}

impl<P: Protocol> Link<P> {
    pub(crate) fn new(protocol: P, settings: Settings, ids: WireIds, notifier: Notifier) -> Self {
        let shared = Shared {
            table: Table::new(ids, settings.window),
            reader: Reader::default(),
            outlet: None,
            state: State::Connecting,
            changes: 0,
            stats: Stats::default(),
            failed: Vec::new(),
            alarm: Instant::now(),
            congested: false,
            reconnect: false,
            close_by: None,
            closed_gracefully: false,
        };
        Self {
            protocol,
            settings,
            ids,
            notifier,
            waker: BatchWaker::default(),
            next_id: AtomicU64::new(0),
            shared: Mutex::new(shared),
            state_changed: Condvar::new(),
        }
    }

    pub(crate) fn lock(&self) -> Guard<'_, P> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next id whose wire id is free, or the next at all if none is.
    pub(crate) fn next_id(&self) -> CallId {
        let next = || CallId(self.next_id.fetch_add(1, Ordering::Relaxed));
        let mut id = next();
        if id.0 >= self.ids.count() {
            let table = &self.lock().table;
            while table.holds_wire_id_of(id) && (table.len() as u64) < self.ids.count() {
                id = next();
            }
        }
        id
    }

    pub(crate) fn encode(&self, wire: u64, message: &P::Outgoing) -> Result<Vec<u8>, CallError> {
        let frame = self.protocol.encode(wire, message);
        let frame = frame.map_err(|error| CallError::encode(Cause::protocol(error)))?;
        self.check_len(frame.len()).map_err(CallError::encode)?;
        Ok(frame)
    }

    pub(crate) fn decode(&self, frame: &[u8]) -> Outcome<P> {
        panic::catch_unwind(AssertUnwindSafe(|| self.protocol.decode(frame)))
            .unwrap_or_else(|_| Err("the decoder panicked".into()))
            .map_err(|error| CallError::decode(Cause::protocol(error)))
    }

    /// The length of the frame that `buffered` starts with, if all of it is there.
    pub(crate) fn whole_frame_len(&self, buffered: &[u8]) -> Result<Option<usize>, Cause> {
        if buffered.is_empty() {
            return Ok(None);
        }
        let len = self.protocol.frame_len(buffered).map_err(Cause::protocol)?;
        if len == Some(0) {
            return Err(Cause::protocol("a frame claims a length of zero"));
        }
        self.check_len(len.unwrap_or(buffered.len()))?;
        Ok(len.filter(|&len| len <= buffered.len()))
    }

    fn check_len(&self, len: usize) -> Result<(), Cause> {
        let limit = self.settings.max_frame;
        if len > limit {
            Err(Cause::FrameTooLarge { len, limit })
        } else {
            Ok(())
        }
    }

    /// Takes a call on. `deadline` is for the I/O thread to keep, when no caller does.
    ///
    /// A lone blocked caller may be given the right to read its own reply, with the socket's events
    /// paused.
    pub(crate) fn begin(
        &self,
        id: CallId,
        frame: Vec<u8>,
        deadline: Option<Instant>,
        waiter: Waiter<P>,
    ) -> Result<Option<ReadAccess>, CallError> {
        let mut shared = self.lock();
        let others = shared.table.unanswered();
        let is_caller = matches!(waiter, Waiter::Caller(_));
        let obstacle = shared.state.obstacle();
        let full = others
            >= self
                .settings
                .window
                .saturating_add(self.settings.max_waiting)
            || (shared.congested && matches!(waiter, Waiter::Promise(_) | Waiter::Callback(_)));
        let taken = match obstacle.is_some() || full {
            true => Err(waiter),
            false => shared.table.insert(id, frame, deadline, waiter),
        };
        if let Err(waiter) = taken {
            shared.stats.rejected += 1;
            drop(shared);
            drop(waiter);
            return Err(match obstacle {
                Some(cause) => CallError::disconnected(cause, false),
                None => CallError::new(ErrorKind::Busy, false),
            });
        }
        // A lone caller writes for itself, which saves a context switch. In a crowd the I/O thread
        // writes, and whatever gathers while it wakes goes out in one system call.
        let writes = others == 0;
        let alarm_is_late = deadline.is_some_and(|deadline| deadline < shared.alarm);
        let access = (is_caller && writes)
            .then(|| shared.reader.acquire())
            .flatten();
        if let Some(access) = &access {
            // Before the write, or the reply might wake the I/O thread after all.
            drop(shared);
            access.transport.pause_events();
            shared = self.lock();
        }
        if writes && !alarm_is_late {
            self.flush(shared);
        } else {
            drop(shared);
            self.notifier.notify();
        }
        Ok(access)
    }

    /// Ends a call that its own caller has stopped waiting for. `None` if it has ended already.
    pub(crate) fn abandon(&self, id: CallId, kind: ErrorKind) -> Option<CallError> {
        let mut shared = self.lock();
        let ended = shared.table.remove(id)?;
        shared.stats.count_failure(kind);
        self.unlock_after_removal(shared);
        Some(CallError::new(kind, ended.written))
    }

    /// Ends a call whose reply has come through the executor. `None` if that took too long.
    pub(crate) fn claim(&self, id: CallId) -> Option<Waiter<P>> {
        let mut shared = self.lock();
        let waiter = shared.take_replied(id);
        self.unlock_after_removal(shared);
        waiter
    }

    /// Writes one batch, unless another thread is writing. What is left is the I/O thread's.
    pub(crate) fn flush(&self, mut shared: Guard<'_, P>) {
        let Shared {
            outlet: Some(outlet),
            table,
            stats,
            ..
        } = &mut *shared
        else {
            return;
        };
        let spend = |waiter: &mut Waiter<P>, request| {
            if let Waiter::Caller(caller) = waiter {
                caller.recycle(request);
            }
            matches!(waiter, Waiter::OneWay(_))
        };
        let Some(mut batch) = outlet.take_batch(table, spend) else {
            return;
        };
        let number = outlet.number;
        stats.writes += 1;
        drop(shared);

        let result = batch.write();

        let mut shared = self.lock();
        let Shared {
            outlet,
            table,
            stats,
            close_by,
            ..
        } = &mut *shared;
        let Some(outlet) = outlet.as_mut().filter(|outlet| outlet.number == number) else {
            return;
        };
        let one_way = result.unwrap_or_else(|error| {
            outlet.failure = Some(error);
            Vec::new()
        });
        let sent: Vec<_> = one_way
            .into_iter()
            .filter_map(|id| table.remove(id))
            .collect();
        stats.sent_one_way += sent.len() as u64;
        let notify =
            outlet.return_batch(batch, table) || (close_by.is_some() && outlet.is_flushed());
        drop(shared);
        if notify {
            self.notifier.notify();
        }
        for ended in sent {
            if let Waiter::OneWay(promise) = ended.waiter {
                promise.complete(Ok(()));
            }
        }
    }

    /// Moves to `state`. Closing only goes forward.
    pub(crate) fn set_state(&self, shared: &mut Shared<P>, state: State) {
        let allowed = match shared.state {
            State::Closed => false,
            State::Closing => matches!(state, State::Closed),
            _ => true,
        };
        if allowed {
            shared.state = state;
            shared.changes += 1;
            self.state_changed.notify_all();
        }
    }

    /// Waits until the state has changed more than `seen` times, or for `wait`.
    pub(crate) fn wait_for_change(&self, seen: u64, wait: Duration) {
        let unchanged = |shared: &mut Shared<P>| shared.changes == seen;
        drop(
            self.state_changed
                .wait_timeout_while(self.lock(), wait, unchanged),
        );
    }

    pub(crate) fn begin_close(&self, deadline: Instant) {
        let mut shared = self.lock();
        shared.close_by = Some(
            shared
                .close_by
                .map_or(deadline, |earlier| earlier.min(deadline)),
        );
        self.set_state(&mut shared, State::Closing);
        drop(shared);
        self.notifier.notify();
    }

    /// A removal may let a waiting call into the window, or let a close go on.
    pub(crate) fn unlock_after_removal(&self, shared: Guard<'_, P>) {
        let notify = shared.table.has_frame_to_write() || shared.close_by.is_some();
        drop(shared);
        if notify {
            self.notifier.notify();
        }
    }
}

impl<P: Protocol> Shared<P> {
    pub(crate) fn take_replied(&mut self, id: CallId) -> Option<Waiter<P>> {
        let ended = self.table.remove(id)?;
        self.stats.replied += 1;
        Some(ended.waiter)
    }

    /// Ends the call that this reply is for, if that is a blocked caller's.
    pub(crate) fn take_caller(&mut self, wire_id: u64) -> Option<Caller> {
        let (id, Waiter::Caller(_)) = self.table.awaiting(wire_id)? else {
            return None;
        };
        let Waiter::Caller(caller) = self.take_replied(id)? else {
            unreachable!("it was one a moment ago");
        };
        Some(caller)
    }

    /// Counts these calls, and leaves them for the I/O thread to tell. `error` is given whether the
    /// request was written.
    pub(crate) fn fail(
        &mut self,
        calls: impl IntoIterator<Item = Ended<Waiter<P>>>,
        error: impl Fn(bool) -> CallError,
    ) {
        for call in calls {
            let error = error(call.written);
            self.stats.count_failure(error.kind());
            self.failed.push((call.waiter, error));
        }
    }

    pub(crate) fn is_connection(&self, number: u64) -> bool {
        (self.outlet.as_ref()).is_some_and(|outlet| outlet.number == number)
    }

    pub(crate) fn push_urgent(&mut self, frame: &[u8]) {
        if let Some(outlet) = &mut self.outlet {
            outlet.push_urgent(frame);
        }
    }

    pub(crate) fn let_calls_out(&mut self, allowed: bool) {
        if let Some(outlet) = &mut self.outlet {
            outlet.takes_calls = allowed;
        }
    }

    pub(crate) fn is_clogged(&self) -> bool {
        self.outlet.as_ref().is_some_and(Outlet::is_clogged)
    }
}
