//! Carries hints between processes, by `NOTIFY`.
//!
//! All share one PostgreSQL channel. A payload is the sending writer's id, a space and our own
//! channel's name. The listener proves at intervals that it still hears, by an echo that it sends
//! on a second connection: behind a transaction pooler `LISTEN` succeeds, and nothing ever comes.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::session::Session;
use super::url::Postgres;
use crate::error::Result;
use crate::hints::Hints;

/// After this the connection counts as stalled.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const ECHO_EVERY: Duration = Duration::from_secs(15);
const ECHO_WITHIN: Duration = Duration::from_secs(3);
/// A commit that notifies holds one lock for the whole cluster, even while it waits for a standby.
/// The server must give up before we do, or each echo would leave a backend behind that lock.
const ECHO: &str = "
    BEGIN;
    SET LOCAL lock_timeout = '4s';
    SET LOCAL synchronous_commit = off;
    NOTIFY shiftwork;
    COMMIT";
/// How soon the thread notices that the store is closed, and how soon it connects again.
const PAUSE: Duration = Duration::from_millis(500);

/// Starts a thread that passes on other writers' hints, until `hints` is dropped.
pub(crate) fn listen(database: Arc<Postgres>, writer: i64, hints: Weak<Hints>) {
    let listener = Listener {
        database,
        writer: writer.to_string(),
        hints,
    };
    let thread = std::thread::Builder::new().name("store-listener".into());
    if let Err(error) = thread.spawn(move || listener.run()) {
        tracing::warn!("cannot listen for notifications, so polling alone finds new work: {error}");
    }
}

struct Listener {
    database: Arc<Postgres>,
    writer: String,
    hints: Weak<Hints>,
}

impl Listener {
    fn run(self) {
        let mut has_heard = false;
        while self.hints.strong_count() > 0 {
            if self
                .listen(&mut has_heard)
                .is_ok_and(|is_deaf| is_deaf && !has_heard)
            {
                tracing::warn!(
                    "PostgreSQL's notifications do not arrive, as happens behind a transaction \
                     pooler; work from other processes is found by polling alone"
                );
                return;
            }
            std::thread::sleep(PAUSE);
        }
    }

    /// Listens on one connection until the store is closed (false) or an echo is missed (true).
    fn listen(&self, has_heard: &mut bool) -> Result<bool> {
        let (sender, mut notifications) = mpsc::unbounded_channel();
        let session = Session::connect(&self.database, move |heard| drop(sender.send(heard)))?;
        session.wait(
            ANSWER_WITHIN,
            session.client().batch_execute("LISTEN shiftwork"),
        )?;
        // Hints may have been missed while there was no connection.
        self.announce(|_| true);

        let (mut next_echo, mut echo_due) = (Instant::now(), None);
        while self.hints.strong_count() > 0 && !session.is_broken() {
            if Instant::now() >= next_echo {
                self.send_echo()?;
                next_echo = Instant::now() + ECHO_EVERY;
                echo_due = Some(Instant::now() + ECHO_WITHIN);
            }
            let next = async { Ok(tokio::time::timeout(PAUSE, notifications.recv()).await) };
            if let Ok(Some(heard)) = session.wait(ANSWER_WITHIN, next)? {
                match heard.payload().split_once(' ') {
                    Some((writer, channel)) if writer != self.writer => {
                        self.announce(|listened| listened == channel);
                    }
                    _ => (*has_heard, echo_due) = (true, None),
                }
            } else if echo_due.is_some_and(|due| Instant::now() > due) {
                // A server that has stalled is no proof of a pooler.
                session.wait(ANSWER_WITHIN, session.client().batch_execute("SELECT 1"))?;
                return Ok(notifications.is_empty());
            }
        }
        Ok(false)
    }

    fn send_echo(&self) -> Result<()> {
        let session = Session::connect(&self.database, drop)?;
        session.wait(ANSWER_WITHIN, session.client().batch_execute(ECHO))
    }

    fn announce(&self, is_meant: impl Fn(&str) -> bool) {
        if let Some(hints) = self.hints.upgrade() {
            hints.announce(is_meant);
        }
    }
}
