//! Owning a timer: setting tasks, cancelling them and ending it.

use std::fmt;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::config::OnShutdown;
use super::driver;
use super::schedule::{Plan, Schedule};
use super::shared::{Entry, SeriesOwner, Shared, State};
use super::stats::TimerStats;
use super::wheel::Key;
use crate::executor::{Executor, Refusal, RejectReason, Rejected};
use crate::inline_fn::InlineFn;
use crate::panic;
use crate::task::{Details, Draft, Origin, Task, Ticket, context};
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
    /// While it is full, its runs wait in order, and the timer's other tasks go on. An executor of
    /// your own counts as the same one only through one such handle, or as one `Arc`.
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
            let origin = Some(Origin::new(home, token, None));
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
    /// [`cancel_current`](crate::task::cancel_current), or the timer shuts down. A panic ends only that run.
    pub fn repeat<F>(&self, schedule: Schedule, body: F) -> Result<Alarm, Rejected<F>>
    where
        F: FnMut() + Send + 'static,
    {
        self.series(Plan::Periodic(schedule), body)
    }

    pub(super) fn series<F>(&self, mut plan: Plan, body: F) -> Result<Alarm, Rejected<F>>
    where
        F: FnMut() + Send + 'static,
    {
        let mut state = self.shared.state.lock();
        if state.refuses_series {
            return Err(Rejected::new(RejectReason::ShutDown, body));
        }
        // Under the lock, so that the thread sees the series if it sees a later step of the clock.
        let now = self.shared.now();
        let (first, is_by_calendar) = (plan.first(now), plan.dates().is_some());
        let key = self.insert(&mut state, first, body, |body, key| {
            let body = Box::new(body);
            Entry::Series(SeriesOwner::new(&self.shared, key, plan, first, body))
        })?;
        if is_by_calendar {
            // All the series are then placed by the same setting of the system's clock.
            state.follow_system_clock(now);
            state.calendars.add(key);
        }
        // For a calendar, the thread has to begin looking at the system's clock.
        Shared::wake_for(state, if is_by_calendar { 0 } else { first });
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
        let key = self.insert(&mut state, due, body, entry)?;
        Shared::wake_for(state, due);
        Ok(key)
    }

    #[inline]
    fn insert<F>(
        &self,
        state: &mut State,
        due: u64,
        body: F,
        entry: impl FnOnce(F, Key) -> Entry,
    ) -> Result<Key, Rejected<F>> {
        if let Err(refusal) = self.make_ready(state) {
            return Err(refusal.of(body));
        }
        Ok(state.wheel.insert(due, |key| match &self.route {
            None => entry(body, key),
            Some(executor) => Entry::Routed(Box::new(entry(body, key)), executor.clone()),
        }))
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
        self.shut_down_gently();
        self.stop_last_runs();
    }

    /// Like `shutdown`, but a series' run that is under way is not asked to stop.
    fn shut_down_gently(&self) {
        let drops_pending = self.shared.config.on_shutdown == OnShutdown::Drop;
        self.close(|is_due| drops_pending && !is_due);
    }

    /// Drops the series and the `unwanted` one-shot tasks, and says how many that were.
    fn close(&self, unwanted: impl Fn(bool) -> bool) -> usize {
        let mut state = self.shared.state.lock();
        state.shut_down = true;
        // Read under the lock, so that a task accepted with no delay a moment ago counts as due.
        let now = self.shared.now();
        let mut entries = state.retire_series();
        entries.extend(state.wheel.extract(|due, _| unwanted(due <= now)));
        state.notify_all();
        let dropped = entries.len();
        panic::discard(entries);
        dropped
    }

    /// Refuses new series and lets none start another run. One-shot tasks go on.
    pub(crate) fn retire_series(&self) {
        let ended = self.shared.state.lock().retire_series();
        panic::discard(ended);
    }

    pub(crate) fn stop_last_runs(&self) {
        let mut state = self.shared.state.lock();
        let last_runs = std::mem::take(&mut state.last_runs);
        state.notify_all();
        panic::discard(last_runs);
    }

    /// Whether shutdown has begun.
    pub fn is_shut_down(&self) -> bool {
        self.shared.state.lock().shut_down
    }

    /// Shuts down, waits until the remaining tasks have run or been posted, and joins the thread.
    /// It does not wait for runs on another executor. It may be called again. On the timer's own
    /// thread it only shuts down.
    pub fn terminate(&self) {
        self.shutdown();
        self.terminate_by(Deadline::Never)
            .expect("it has all the time it needs");
    }

    /// Like [`terminate`](Self::terminate), for at most `wait`. It then drops the remaining tasks and
    /// leaves the thread to end by itself.
    ///
    /// A series' run that is under way, on whichever executor, has that time to finish. Only then is
    /// it asked to stop.
    pub fn terminate_timeout(&self, wait: Duration) -> Result<(), Stragglers> {
        let deadline = Deadline::after(wait);
        self.terminate_by(deadline)?;
        self.await_last_runs(deadline)
    }

    /// Waits for the runs that the series were in when they were retired, and then stops them.
    pub(crate) fn await_last_runs(&self, deadline: Deadline) -> Result<(), Stragglers> {
        if self.is_own_thread() {
            return Ok(());
        }
        let over = |state: &State| state.last_runners().next().is_none();
        let state = self.shared.state.lock();
        let state = state.wait_until(deadline, "a periodic task's last run", over);
        let workers = last_runners(&state);
        drop(state);
        if workers.is_empty() {
            return Ok(());
        }
        self.stop_last_runs();
        let dropped = 0;
        Err(Stragglers { workers, dropped })
    }

    /// Waits for a moment when no task is due, waits for its executor, or is a series' last run.
    pub(crate) fn wait_idle_until(&self, deadline: Deadline) -> bool {
        let mut state = self.shared.state.lock();
        while !self.is_idle(&state) && !deadline.has_passed() {
            state.idle_awaited = state.last_runs.is_empty();
            state = state.wait(deadline, "a timer to be idle");
        }
        self.is_idle(&state)
    }

    /// A number that changes whenever a task comes due, if the timer is idle now.
    pub(crate) fn idle_mark(&self) -> Option<u64> {
        let state = self.shared.state.lock();
        self.is_idle(&state).then_some(state.stats.fired)
    }

    fn is_idle(&self, state: &State) -> bool {
        let sleeps = !state.thread_runs || state.wakes_at > self.shared.now();
        sleeps && state.backlogged == 0 && state.last_runs.is_empty()
    }

    /// Leaves alone a series' run that is under way, unless the time runs out.
    pub(crate) fn terminate_by(&self, deadline: Deadline) -> Result<(), Stragglers> {
        self.shut_down_gently();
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
        let busy = Stragglers {
            workers: Vec::from_iter((state.wakes_at == 0).then(|| running(self.name()))),
            dropped: std::mem::take(&mut state.backlogged),
        };
        let workers = last_runners(&state);
        drop(state);
        let dropped = self.abandon();
        Err(busy.merge(Stragglers { workers, dropped }))
    }

    /// Gives up on an orderly end, and says how many entries that took from the wheel.
    pub(crate) fn abandon(&self) -> usize {
        self.shared.state.lock().abandoned = true;
        let dropped = self.close(|_| true);
        self.stop_last_runs();
        dropped
    }

    pub(crate) fn is_own_thread(&self) -> bool {
        context::works_for(&*self.shared)
    }
}

fn last_runners(state: &State) -> Vec<WorkerStats> {
    let runners = state.last_runners();
    (runners.map(|thread| running(thread.name().unwrap_or_default()))).collect()
}

fn running(thread: &str) -> WorkerStats {
    WorkerStats {
        name: thread.to_owned(),
        state: WorkerState::Running,
        task: None,
        running_for: None,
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
