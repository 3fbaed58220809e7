//! A virtual clock, and the threads that live by it.
//!
//! Each member is computing or waiting. The waker marks a thread as computing, not the thread once
//! it gets to run, so there is no moment when work is on its way and everybody seems to wait. The
//! thread that is the last to wait moves the world on.
//!
//! When the world fails, its first member panics with the report. The others never run again, except
//! to end a borrow: a member inside a scoped task unwinds out of that task first, since threads that
//! the task has started may still be using the stack of the scope's caller.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Wake;
use std::time::{Duration, Instant, SystemTime};

const FOUNDER: u64 = 0;

thread_local!(static MEMBER: RefCell<Option<Arc<Member>>> = const { RefCell::new(None) });

thread_local! {
    /// How many scoped tasks this thread is inside.
    static BORROWS: Cell<usize> = const { Cell::new(0) };
}

/// This thread's place in a world, if it has one.
pub(crate) fn member() -> Option<Arc<Member>> {
    MEMBER.try_with(|member| member.borrow().clone()).ok()?
}

pub(crate) struct World(Mutex<State>);

struct State {
    start: Instant,
    now: Instant,
    /// When the system's clock was last set, and to what.
    system_time: (Instant, SystemTime),
    jumps: u64,
    max_jumps: u64,
    enrolments: u64,
    /// Counts every wait, so that a watcher can tell a stall from work.
    events: u64,
    threads: BTreeMap<u64, Record>,
    failure: Option<String>,
}

struct Record {
    name: String,
    doing: Doing,
    /// A wake that came while the thread was not waiting for one.
    woken: bool,
    resume: Arc<Condvar>,
}

#[derive(Clone, Copy, PartialEq)]
enum Doing {
    Computing,
    Settling,
    Waiting(Option<Instant>, &'static str),
}

impl World {
    /// Makes a world, and the membership of the thread that hears of its failure.
    pub(crate) fn found(name: &str, max_jumps: u64) -> (Arc<Self>, Membership) {
        let start = Instant::now();
        let world = Arc::new(Self(Mutex::new(State {
            start,
            now: start,
            system_time: (start, SystemTime::now()),
            jumps: 0,
            max_jumps,
            enrolments: FOUNDER,
            events: 0,
            threads: BTreeMap::new(),
            failure: None,
        })));
        let founder = world.enrol(name);
        (world, founder)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enrol(self: &Arc<Self>, name: &str) -> Membership {
        let mut state = self.lock();
        let id = state.enrolments;
        state.enrolments += 1;
        let record = Record {
            name: name.to_owned(),
            doing: Doing::Computing,
            woken: false,
            resume: Arc::default(),
        };
        state.threads.insert(id, record);
        let world = self.clone();
        Membership(Arc::new(Member { world, id }))
    }

    pub(crate) fn events(&self) -> u64 {
        self.lock().events
    }

    pub(crate) fn population(&self) -> usize {
        self.lock().threads.len()
    }

    pub(crate) fn report(&self, headline: &str) -> String {
        self.lock().report(headline)
    }
}

impl State {
    fn move_on(&mut self) {
        self.events += 1;
        let anyone_is = |doing| self.threads.values().any(|thread| thread.doing == doing);
        if anyone_is(Doing::Computing) || !self.threads.contains_key(&FOUNDER) {
            return;
        }
        if anyone_is(Doing::Settling) {
            return self.resume_where(|doing| doing == Doing::Settling);
        }
        let deadline = |doing| match doing {
            Doing::Waiting(deadline, _) => deadline,
            _ => None,
        };
        let threads = self.threads.values();
        let Some(next) = threads.filter_map(|thread| deadline(thread.doing)).min() else {
            return self.fail("deadlock: every thread waits, and none has a deadline");
        };
        if self.jumps == self.max_jumps {
            return self.fail(&format!("gave up after {} jumps of the clock", self.jumps));
        }
        self.jumps += 1;
        self.now = next;
        self.resume_where(|doing| deadline(doing) == Some(next));
    }

    fn resume_where(&mut self, due: impl Fn(Doing) -> bool) {
        let threads = self.threads.values_mut();
        threads.filter(|t| due(t.doing)).for_each(Record::resume);
    }

    fn fail(&mut self, headline: &str) {
        self.failure = Some(self.report(headline));
        self.threads.entry(FOUNDER).and_modify(Record::resume);
        // Each looks whether it has a borrow to end.
        (self.threads.values()).for_each(|thread| thread.resume.notify_one());
    }

    fn report(&self, headline: &str) -> String {
        let mut report = format!("{headline} (virtual time {:?})", self.now - self.start);
        for Record { name, doing, .. } in self.threads.values() {
            let _ = match doing {
                Doing::Computing => {
                    write!(report, "\n  {name} computes, or waits outside Shiftwork")
                }
                Doing::Settling => write!(report, "\n  {name} waits for the others to settle"),
                Doing::Waiting(None, awaited) => write!(report, "\n  {name} waits for {awaited}"),
                Doing::Waiting(Some(deadline), awaited) => {
                    let left: Duration = *deadline - self.now;
                    write!(
                        report,
                        "\n  {name} waits for {awaited}, {left:?} more at most"
                    )
                }
            };
        }
        report
    }
}

impl Record {
    fn resume(&mut self) {
        self.doing = Doing::Computing;
        self.resume.notify_one();
    }

    fn wake(&mut self) {
        match self.doing {
            Doing::Waiting(..) => self.resume(),
            _ => self.woken = true,
        }
    }
}

pub(crate) struct Member {
    world: Arc<World>,
    id: u64,
}

impl Member {
    pub(crate) fn now(&self) -> Instant {
        self.world.lock().now
    }

    pub(crate) fn system_now(&self) -> SystemTime {
        let state = self.world.lock();
        let (set_at, set_to) = state.system_time;
        set_to + (state.now - set_at)
    }

    /// Wakes every member, so that none has to poll for a step of the clock.
    pub(crate) fn set_system_time(&self, time: SystemTime) {
        let mut state = self.world.lock();
        state.system_time = (state.now, time);
        state.threads.values_mut().for_each(Record::wake);
    }

    pub(crate) fn borrowing<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Borrow;

        impl Drop for Borrow {
            fn drop(&mut self) {
                BORROWS.set(BORROWS.get() - 1);
            }
        }

        BORROWS.set(BORROWS.get() + 1);
        let borrow = Borrow;
        let result = work();
        drop(borrow);
        if self.id != FOUNDER && BORROWS.get() == 0 {
            self.halt_if_failed();
        }
        result
    }

    fn halt_if_failed(&self) {
        let state = self.world.lock();
        if state.failure.is_some() {
            self.wait(state, Doing::Computing);
        }
    }

    pub(crate) fn world_id(&self) -> usize {
        Arc::as_ptr(&self.world).addr()
    }

    pub(crate) fn enrol(&self, name: &str) -> Membership {
        self.world.enrol(name)
    }

    pub(crate) fn park(&self, deadline: Option<Instant>, awaited: &'static str) {
        let mut state = self.world.lock();
        let due = deadline.is_some_and(|deadline| deadline <= state.now);
        if !std::mem::take(&mut self.record(&mut state).woken) && !due {
            self.wait(state, Doing::Waiting(deadline, awaited));
        }
    }

    pub(crate) fn settle(&self) {
        self.wait(self.world.lock(), Doing::Settling);
    }

    fn record<'a>(&self, state: &'a mut State) -> &'a mut Record {
        (state.threads.get_mut(&self.id)).expect("a member is on record until its thread ends")
    }

    fn wait(&self, mut state: MutexGuard<'_, State>, doing: Doing) {
        let resume = self.record(&mut state).resume.clone();
        if state.failure.is_none() {
            self.record(&mut state).doing = doing;
            state.move_on();
        }
        loop {
            match state.failure.clone() {
                None if self.record(&mut state).doing == Doing::Computing => return,
                // A destructor that waits cannot be unwound again, but its sleep can be cut short.
                Some(_)
                    if std::thread::panicking()
                        && (self.id == FOUNDER || BORROWS.get() > 0)
                        && let Doing::Waiting(Some(deadline), _) = doing =>
                {
                    state.now = state.now.max(deadline);
                    return;
                }
                Some(report) if self.id == FOUNDER => {
                    drop(state);
                    panic!("{report}");
                }
                Some(report) if BORROWS.get() > 0 => {
                    drop(state);
                    // Without the panic hook: the first member prints the report.
                    std::panic::resume_unwind(Box::new(report));
                }
                _ => state = resume.wait(state).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }
}

impl Wake for Member {
    fn wake(self: Arc<Self>) {
        if let Some(record) = self.world.lock().threads.get_mut(&self.id) {
            record.wake();
        }
    }
}

/// Keeps a thread on record. It is made before the thread starts and dropped as the thread ends.
pub(crate) struct Membership(Arc<Member>);

impl Membership {
    pub(crate) fn enter(self) -> Self {
        MEMBER.set(Some(self.0.clone()));
        self.0.halt_if_failed();
        self
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // If the thread never started, this runs on its starter, who stays a member.
        if member().is_some_and(|member| Arc::ptr_eq(&member, &self.0)) {
            MEMBER.set(None);
        }
        let mut state = self.0.world.lock();
        state.threads.remove(&self.0.id);
        if state.failure.is_none() {
            state.move_on();
        }
    }
}

/// Takes this thread off its virtual clock, until it is dropped.
pub(crate) struct Absence(Option<Arc<Member>>);

impl Absence {
    pub(crate) fn begin() -> Self {
        Self(MEMBER.take())
    }
}

impl Drop for Absence {
    fn drop(&mut self) {
        MEMBER.set(self.0.take());
    }
}
