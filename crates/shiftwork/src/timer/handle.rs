//! Owning a timer: setting tasks, cancelling them and ending it.

use std::fmt;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::config::OnShutdown;
use super::driver;
use super::schedule::Schedule;
use super::shared::{Entry, SeriesOwner, Shared, State};
use super::stats::TimerStats;
use super::wheel::Key;
use crate::executor::{Executor, Refusal, RejectReason, Rejected};
use crate::inline_fn::InlineFn;
use crate::task::{self, Details, Draft, Origin, Task, Ticket, context};
use crate::wait::{Deadline, Thread};
use crate::workers::{Stragglers, WorkerState, WorkerStats};

/// Runs tasks after a delay, or periodically. Its methods are those of [`TimerHandle`].
///
/// It never fires early, tasks with the same time run in the order that they were set, and its
/// thread sleeps until the next one is due. Any `Duration` is safe: beyond 584 years is never.
///
/// Dropping it is [`terminate`](TimerHandle::terminate). Dropped during a panic, it drops every
/// pending task and does not wait.
///
/// ```
/// use std::time::Duration;
/// use shiftwork::{Queue, Schedule, Timer};
///
/// let timer = Timer::new();
/// let reminder = timer.after(Duration::from_secs(3600), || println!("too late"))?;
/// assert!(reminder.cancel());
///
/// let (tick, ticks) = Queue::unbounded().split();
/// let every_millisecond = Schedule::fixed_rate(Duration::from_millis(1));
/// timer.repeat(every_millisecond, move || _ = tick.put(()))?;
/// assert_eq!(ticks.iter().take(3).count(), 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Timer(pub(super) TimerHandle);

/// Uses a [`Timer`] from anywhere, without keeping it alive. Two are equal if their timer is the same.
#[derive(Clone)]
pub struct TimerHandle {
    shared: Arc<Shared>,
    route: Option<Arc<dyn Executor>>,
}

impl Deref for Timer {
    type Target = TimerHandle;

    fn deref(&self) -> &TimerHandle {
        &self.0
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.abandon();
        } else {
            self.terminate();
        }
    }
}

impl TimerHandle {
    pub(super) fn new(shared: Shared) -> Self {
        let shared = Arc::new(shared);
        Self {
            shared,
            route: None,
        }
    }

    /// A handle for another thread.
    pub fn handle(&self) -> Self {
        self.clone()
    }

    /// A handle whose tasks run on `executor`, as with [`run_on`](super::TimerBuilder::run_on).
    /// While it is full, the timer's other tasks go on.
    pub fn on(&self, executor: impl Executor + 'static) -> Self {
        Self {
            shared: self.shared.clone(),
            route: Some(Arc::new(executor)),
        }
    }

    /// Runs `body` once, after `delay`.
    pub fn after<F>(&self, delay: Duration, body: F) -> Result<Alarm, Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        self.once(self.shared.time_after(delay), body)
    }

    /// Runs `body` once, at `instant`, or at once if that has passed.
    pub fn at<F>(&self, instant: Instant, body: F) -> Result<Alarm, Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        self.once(self.shared.time_of(instant), body)
    }

    fn once<F>(&self, due: u64, body: F) -> Result<Alarm, Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let key = self.set(due, body, |body, _| Entry::Once(InlineFn::new(body)))?;
        Ok(self.alarm(key))
    }

    /// Like [`after`](Self::after), with a handle for the result. Cancelling that frees the timer too.
    pub fn submit_after<F, T>(&self, delay: Duration, body: F) -> Result<Task<T>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let mut task = None;
        self.set(self.shared.time_after(delay), body, |body, key| {
            let (home, token) = (Arc::<Shared>::downgrade(&self.shared), key.into());
            let origin = Some(Origin { home, token });
            let draft = Draft::new(
                body,
                Details {
                    origin,
                    ..Details::default()
                },
            );
            task = Some(draft.task());
            Entry::Task(Ticket::new(draft))
        })?;
        Ok(task.expect("the entry has been made"))
    }

    /// Runs `body` again and again, until the alarm is cancelled, the body calls
    /// [`task::cancel_current`], or the timer shuts down. A panic ends only that run.
    pub fn repeat<F>(&self, schedule: Schedule, body: F) -> Result<Alarm, Rejected<F>>
    where
        F: FnMut() + Send + 'static,
    {
        let first = self.shared.time_after(schedule.first);
        let key = self.set(first, body, |body, key| {
            Entry::Series(SeriesOwner::new(
                &self.shared,
                key,
                schedule,
                first,
                Box::new(body),
            ))
        })?;
        Ok(self.alarm(key))
    }

    fn alarm(&self, key: Key) -> Alarm {
        let timer = self.shared.clone();
        Alarm { timer, key }
    }

    #[inline]
    fn set<F>(
        &self,
        due: u64,
        body: F,
        entry: impl FnOnce(F, Key) -> Entry,
    ) -> Result<Key, Rejected<F>> {
        let mut state = self.shared.state.lock();
        if let Err(refusal) = self.make_ready(&mut state) {
            return Err(refusal.of(body));
        }
        let key = state.wheel.insert(due, |key| match &self.route {
            None => entry(body, key),
            Some(executor) => Entry::Routed(Box::new(entry(body, key)), executor.clone()),
        });
        Shared::wake_for(state, due);
        Ok(key)
    }

    #[inline]
    fn make_ready(&self, state: &mut State) -> Result<(), Refusal> {
        if state.shut_down {
            return Err(RejectReason::ShutDown.into());
        }
        if state.wheel.len() >= self.shared.config.capacity {
            return Err(RejectReason::Full.into());
        }
        if !state.thread_runs {
            let shared = self.shared.clone();
            let thread = Thread::spawn(self.name(), move || driver::drive(&shared));
            state.thread = Some(thread.map_err(|error| Refusal::no_thread(Some(error)))?);
            state.thread_runs = true;
        }
        Ok(())
    }

    /// The name of its thread.
    pub fn name(&self) -> &str {
        &self.shared.config.name
    }

    /// The timer's state and totals.
    pub fn stats(&self) -> TimerStats {
        let state = self.shared.state.lock();
        let pending = state.wheel.len();
        TimerStats {
            pending,
            ..state.stats.clone()
        }
    }

    /// Refuses new tasks, cancels the periodic ones, and treats those not yet due as [`OnShutdown`]
    /// says. What is due still runs. It does not wait.
    pub fn shutdown(&self) {
        let drops_pending = self.shared.config.on_shutdown == OnShutdown::Drop;
        self.close(|entry, is_due| entry.series().is_some() || (drops_pending && !is_due));
    }

    /// Says how many entries it dropped.
    fn close(&self, unwanted: impl Fn(&Entry, bool) -> bool) -> usize {
        let mut state = self.shared.state.lock();
        state.shut_down = true;
        // Read under the lock, so that a task accepted with no delay a moment ago counts as due.
        let now = self.shared.now();
        let entries = state
            .wheel
            .extract(|due, entry| unwanted(entry, due <= now));
        state.notify_all();
        let dropped = entries.len();
        entries
            .into_iter()
            .for_each(|entry| task::contain(|| drop(entry)));
        dropped
    }

    /// Whether shutdown has begun.
    pub fn is_shut_down(&self) -> bool {
        self.shared.state.lock().shut_down
    }

    /// Shuts down, waits until the remaining tasks have run or been posted, and joins the thread.
    /// It may be called again. On the timer's own thread it only shuts down.
    pub fn terminate(&self) {
        self.terminate_by(Deadline::Never)
            .expect("it has all the time it needs");
    }

    /// Like [`terminate`](Self::terminate), for at most `wait`. It then drops the remaining tasks and
    /// leaves the thread to end by itself.
    pub fn terminate_timeout(&self, wait: Duration) -> Result<(), Stragglers> {
        self.terminate_by(Deadline::after(wait))
    }

    pub(crate) fn terminate_by(&self, deadline: Deadline) -> Result<(), Stragglers> {
        self.shutdown();
        if self.is_own_thread() {
            return Ok(());
        }
        let over = |state: &State| !state.thread_runs || state.abandoned;
        let state = self.shared.state.lock();
        let mut state = state.wait_until(deadline, "a timer's thread to end", over);
        let thread = state.thread.take();
        if !state.thread_runs {
            drop(state);
            thread.into_iter().for_each(Thread::join);
            return Ok(());
        }
        if deadline == Deadline::Never {
            // Another caller has given up on the thread.
            return Ok(());
        }
        let busy = (state.wakes_at == 0).then(|| WorkerStats {
            name: self.name().to_owned(),
            state: WorkerState::Running,
            task: None,
            running_for: None,
        });
        let backlogged = std::mem::take(&mut state.backlogged);
        drop(state);
        Err(Stragglers {
            workers: Vec::from_iter(busy),
            dropped: backlogged + self.abandon(),
        })
    }

    /// Gives up on an orderly end, and says how many entries that took from the wheel.
    pub(crate) fn abandon(&self) -> usize {
        self.shared.state.lock().abandoned = true;
        self.close(|_, _| true)
    }

    pub(crate) fn is_own_thread(&self) -> bool {
        context::works_for(&*self.shared)
    }
}

/// A task that is set on a timer. Dropping it leaves the task set.
///
/// ```
/// use std::time::Duration;
///
/// let (timer, patience) = (shiftwork::Timer::new(), Duration::from_secs(600));
/// let idle = timer.after(patience, || println!("hanging up"))?;
/// assert!(idle.reset(patience));
/// assert!(idle.cancel());
/// assert!(!idle.is_pending());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Alarm {
    timer: Arc<Shared>,
    key: Key,
}

impl Alarm {
    /// Removes the task and drops its closure, and says whether it did. It is too late for a one-shot
    /// task that has come due. A series' current run, if there is one, is asked to stop and is its last.
    #[inline]
    pub fn cancel(&self) -> bool {
        self.timer.cancel(self.key)
    }

    /// Moves the task, or a series' next run, to `delay` from now, and says whether it did.
    pub fn reset(&self, delay: Duration) -> bool {
        self.timer.reset(self.key, delay)
    }

    /// Whether the task is still to come due, or the series goes on.
    pub fn is_pending(&self) -> bool {
        self.timer.state.lock().wheel.get(self.key).is_some()
    }
}

impl PartialEq for TimerHandle {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }
}

impl Eq for TimerHandle {}
impl UnwindSafe for TimerHandle {}
impl RefUnwindSafe for TimerHandle {}
impl UnwindSafe for Alarm {}
impl RefUnwindSafe for Alarm {}

impl fmt::Debug for TimerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimerHandle")
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Alarm")
            .field("pending", &self.is_pending())
            .finish()
    }
}
