//! The I/O thread: it gives each session a turn when its socket, its alarm or a caller asks.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use mio::event::Event;
use mio::{Events, Poll, Registry, Token, Waker};

const WAKER: Token = Token(0);

/// One client, as the I/O thread sees it.
pub(crate) trait Driven: Send {
    fn note(&mut self, event: &Event);

    /// Does a bounded amount of work. Returns when to come again, unless asked sooner.
    fn turn(&mut self, context: &mut Context<'_>) -> Next;

    /// Lets go of a session that has finished.
    fn dispose(self: Box<Self>);
}

pub(crate) enum Next {
    At(Instant),
    Finished,
}

/// What the I/O thread lends a session for one turn.
pub(crate) struct Context<'a> {
    pub(crate) now: Instant,
    pub(crate) registry: &'a Arc<Registry>,
    /// One buffer to read into, so that idle connections need none.
    pub(crate) scratch: &'a mut [u8],
}

/// The way to reach the I/O thread.
pub(crate) struct Mailbox {
    mail: Mutex<Mail>,
    waker: Waker,
    last_token: AtomicUsize,
}

#[derive(Default)]
struct Mail {
    joining: Vec<(Token, Box<dyn Driven>)>,
    notified: Vec<Token>,
    /// No more sessions will join.
    released: bool,
    /// Whoever finds this set must wake the thread.
    asleep: bool,
}

/// Asks for one session's turn.
pub(crate) struct Notifier {
    mailbox: Arc<Mailbox>,
    pub(crate) token: Token,
    notified: AtomicBool,
}

struct Reactor {
    poll: Poll,
    registry: Arc<Registry>,
    mailbox: Arc<Mailbox>,
    sessions: HashMap<Token, (Box<dyn Driven>, Instant)>,
    alarms: BTreeSet<(Instant, Token)>,
}

/// Starts an I/O thread, which drops `owned` when it ends.
pub(crate) fn spawn(owned: impl Send + 'static) -> io::Result<Arc<Mailbox>> {
    let poll = Poll::new()?;
    let mailbox = Arc::new(Mailbox {
        mail: Mutex::default(),
        waker: Waker::new(poll.registry(), WAKER)?,
        last_token: AtomicUsize::new(WAKER.0),
    });
    let reactor = Reactor {
        registry: Arc::new(poll.registry().try_clone()?),
        poll,
        mailbox: mailbox.clone(),
        sessions: HashMap::new(),
        alarms: BTreeSet::new(),
    };
    thread::Builder::new()
        .name("call-io".to_owned())
        .spawn(move || {
            reactor.run();
            drop(owned);
        })?;
    Ok(mailbox)
}

impl Mailbox {
    pub(crate) fn new_notifier(self: &Arc<Self>) -> Notifier {
        let token = Token(self.last_token.fetch_add(1, Ordering::Relaxed) + 1);
        Notifier {
            mailbox: self.clone(),
            token,
            notified: AtomicBool::new(false),
        }
    }

    pub(crate) fn join(&self, token: Token, session: Box<dyn Driven>) {
        self.send(|mail| mail.joining.push((token, session)));
    }

    /// Lets the thread end with its last session.
    pub(crate) fn release(&self) {
        self.send(|mail| mail.released = true);
    }

    fn send(&self, write: impl FnOnce(&mut Mail)) {
        let mut mail = self.lock();
        write(&mut mail);
        let asleep = mem::take(&mut mail.asleep);
        drop(mail);
        if asleep && let Err(error) = self.waker.wake() {
            tracing::error!(%error, "cannot wake the I/O thread");
        }
    }

    fn lock(&self) -> MutexGuard<'_, Mail> {
        self.mail.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Notifier {
    /// A turn will begin after this call, and see what was done before it.
    pub(crate) fn notify(&self) {
        // Release pairs with the Acquire in `clear`: if a turn has been asked for already, the turn
        // that is still to clear the flag sees this thread's changes.
        if !self.notified.swap(true, Ordering::Release) {
            self.mailbox.send(|mail| mail.notified.push(self.token));
        }
    }

    /// Begins a turn.
    pub(crate) fn clear(&self) {
        self.notified.swap(false, Ordering::Acquire);
    }
}

impl Reactor {
    fn run(mut self) {
        let mut events = Events::with_capacity(1024);
        let mut scratch = vec![0; 64 << 10];
        let mut due = Vec::new();
        while self.sleep(&mut events) {
            let now = Instant::now();
            self.collect_due(&events, now, &mut due);
            for token in due.drain(..) {
                self.turn(token, now, &mut scratch);
            }
        }
    }

    /// Waits for something to do. `false` when there will never be anything.
    fn sleep(&mut self, events: &mut Events) -> bool {
        let mut mail = self.mailbox.lock();
        mail.asleep = mail.notified.is_empty() && mail.joining.is_empty();
        if mail.asleep && mail.released && self.sessions.is_empty() {
            return false;
        }
        let wait = match mail.asleep {
            true => self
                .alarms
                .first()
                .map(|(at, _)| at.saturating_duration_since(Instant::now())),
            false => Some(Duration::ZERO),
        };
        drop(mail);
        if let Err(error) = self.poll.poll(events, wait)
            && error.kind() != io::ErrorKind::Interrupted
        {
            tracing::error!(%error, "cannot poll the sockets");
            thread::sleep(Duration::from_millis(100));
        }
        true
    }

    fn collect_due(&mut self, events: &Events, now: Instant, due: &mut Vec<Token>) {
        let mut mail = self.mailbox.lock();
        mail.asleep = false;
        due.append(&mut mail.notified);
        for (token, session) in mail.joining.drain(..) {
            self.sessions.insert(token, (session, now));
            due.push(token);
        }
        drop(mail);
        for event in events {
            if let Some((session, _)) = self.sessions.get_mut(&event.token()) {
                session.note(event);
                due.push(event.token());
            }
        }
        due.extend(
            self.alarms
                .iter()
                .take_while(|(at, _)| *at <= now)
                .map(|&(_, token)| token),
        );
        due.sort_unstable();
        due.dedup();
    }

    fn turn(&mut self, token: Token, now: Instant, scratch: &mut [u8]) {
        let Some((session, alarm)) = self.sessions.get_mut(&token) else {
            return;
        };
        match session.turn(&mut Context {
            now,
            registry: &self.registry,
            scratch,
        }) {
            Next::At(next) if next == *alarm && next > now => {}
            Next::At(next) => {
                self.alarms.remove(&(mem::replace(alarm, next), token));
                self.alarms.insert((next, token));
            }
            Next::Finished => {
                self.alarms.remove(&(*alarm, token));
                if let Some((session, _)) = self.sessions.remove(&token) {
                    session.dispose();
                }
            }
        }
    }
}
