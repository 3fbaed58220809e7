//! The simulator's connections, and the notices that it owes to them.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use shiftwork::Queue;

use super::speaker::{Notice, Speaker};
use crate::wire::LAST_SEQUENCE;

/// Notices that may await their acknowledgements on one connection.
const NOTICE_WINDOW: usize = 256;
/// Notices kept for an account that takes none. Beyond it the oldest are lost.
const MAX_WAITING: usize = 1_000_000;
/// How long a notice may await its acknowledgement before it is sent again.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Peers {
    open: BTreeMap<u64, Peer>,
    /// Connections that close once their last bytes are out.
    closing: Vec<Peer>,
    /// By account. `None` is for any.
    waiting: BTreeMap<Option<String>, VecDeque<Owed>>,
}

pub(super) struct Peer {
    pub(super) speaker: Box<dyn Speaker>,
    pub(super) login: Option<Login>,
    /// Held until the log has been flushed.
    pub(super) unsent: Vec<u8>,
    pub(super) unanswered: u64,
    pub(super) last_answer_due: Option<Instant>,
    /// To the socket, which closes when this does.
    output: Queue<Vec<u8>>,
    last_sequence: u32,
    unacknowledged: BTreeMap<u32, (Instant, Owed)>,
}

pub(super) struct Login {
    pub(super) account: String,
    pub(super) sends: bool,
    pub(super) receives: bool,
}

/// A notice, and where it should go.
#[derive(Clone)]
pub(super) struct Owed {
    pub(super) notice: Notice,
    pub(super) account: Option<String>,
    pub(super) route: Route,
}

/// A wish, which gives way when no such connection has room.
#[derive(Clone, Copy)]
pub(super) enum Route {
    Any,
    Prefer(u64),
    Avoid(u64),
}

impl Peers {
    pub(super) fn add(
        &mut self,
        connection: u64,
        speaker: Box<dyn Speaker>,
        output: Queue<Vec<u8>>,
    ) {
        let peer = Peer {
            speaker,
            login: None,
            unsent: Vec::new(),
            unanswered: 0,
            last_answer_due: None,
            output,
            last_sequence: 0,
            unacknowledged: BTreeMap::new(),
        };
        self.open.insert(connection, peer);
    }

    pub(super) fn get(&mut self, connection: u64) -> Option<&mut Peer> {
        self.open.get_mut(&connection)
    }

    pub(super) fn cut(&mut self, connection: u64) {
        let Some(mut peer) = self.open.remove(&connection) else {
            return;
        };
        for (_, owed) in std::mem::take(&mut peer.unacknowledged).into_values().rev() {
            self.waiting
                .entry(owed.account.clone())
                .or_default()
                .push_front(owed);
        }
        self.closing.push(peer);
    }

    pub(super) fn cut_all(&mut self) {
        while let Some(&connection) = self.open.keys().next() {
            self.cut(connection);
        }
    }

    /// Cuts every connection, and drops the bytes that have not gone out.
    pub(super) fn abandon_all(&mut self) {
        self.cut_all();
        self.closing.iter_mut().for_each(|peer| peer.unsent.clear());
    }

    /// Queues a notice, and sends it at once if there is room.
    pub(super) fn owe(&mut self, owed: Owed, now: Instant) {
        let waiting = self.waiting.entry(owed.account.clone()).or_default();
        if waiting.len() >= MAX_WAITING {
            waiting.pop_front();
        }
        waiting.push_back(owed);
        self.send_waiting(now);
    }

    pub(super) fn take_acknowledged(&mut self, connection: u64, sequence: u32) -> Option<Owed> {
        Some(self.get(connection)?.unacknowledged.remove(&sequence)?.1)
    }

    pub(super) fn resend_overdue(&mut self, now: Instant) {
        let mut overdue = Vec::new();
        for (&connection, peer) in &mut self.open {
            let expired = peer
                .unacknowledged
                .extract_if(.., |_, (sent, _)| now >= *sent + PATIENCE);
            overdue.extend(expired.map(|(_, (_, owed))| Owed {
                route: Route::Avoid(connection),
                ..owed
            }));
        }
        overdue.into_iter().for_each(|owed| self.owe(owed, now));
    }

    /// Hands every connection's bytes to its socket.
    pub(super) fn flush(&mut self, now: Instant) {
        self.send_waiting(now);
        let not_reading: Vec<_> = self
            .open
            .iter_mut()
            .filter_map(|(&id, peer)| (!peer.flush()).then_some(id))
            .collect();
        not_reading
            .into_iter()
            .for_each(|connection| self.cut(connection));
        for mut peer in self.closing.drain(..) {
            peer.flush();
            peer.output.close();
        }
    }

    pub(super) fn logged_in(&self) -> usize {
        self.open
            .values()
            .filter(|peer| peer.login.is_some())
            .count()
    }

    pub(super) fn owed(&self) -> usize {
        let sent: usize = self
            .open
            .values()
            .map(|peer| peer.unacknowledged.len())
            .sum();
        sent + self.waiting.values().map(VecDeque::len).sum::<usize>()
    }

    fn send_waiting(&mut self, now: Instant) {
        for waiting in self.waiting.values_mut() {
            while let Some(next) = waiting.front()
                && let Some(peer) = choose(&mut self.open, next)
                && let Some(owed) = waiting.pop_front()
            {
                peer.last_sequence = peer.last_sequence % LAST_SEQUENCE + 1;
                peer.unsent
                    .extend(peer.speaker.notice(peer.last_sequence, &owed.notice));
                peer.unacknowledged.insert(peer.last_sequence, (now, owed));
            }
        }
    }
}

impl Peer {
    /// Returns false if the client has stopped reading.
    fn flush(&mut self) -> bool {
        self.unsent.is_empty()
            || self
                .output
                .try_put(std::mem::take(&mut self.unsent))
                .is_ok()
    }

    fn can_take(&self, owed: &Owed) -> bool {
        let wanted = |login: &Login| {
            login.receives
                && owed
                    .account
                    .as_ref()
                    .is_none_or(|account| *account == login.account)
        };
        self.login.as_ref().is_some_and(wanted) && self.unacknowledged.len() < NOTICE_WINDOW
    }
}

fn choose<'a>(open: &'a mut BTreeMap<u64, Peer>, owed: &Owed) -> Option<&'a mut Peer> {
    let unwanted = |connection| match owed.route {
        Route::Any => false,
        Route::Prefer(preferred) => connection != preferred,
        Route::Avoid(avoided) => connection == avoided,
    };
    let able = open.iter_mut().filter(|(_, peer)| peer.can_take(owed));
    Some(
        able.min_by_key(|(connection, peer)| (unwanted(**connection), peer.unacknowledged.len()))?
            .1,
    )
}
