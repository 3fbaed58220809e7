//! Shares places and memory among the connections, so that idle ones cannot keep others out.
//!
//! A client is *idle* while the server waits for it: for a request, for more of a body, or to read
//! a response. When a place or memory is wanted and none is free, the client that has been idle
//! for longest is *evicted*: its connection is closed. One whose request is being handled never is.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::Limits;

/// How often one who waits looks whether somebody has now been idle for long enough.
const LOOK_EVERY: Duration = Duration::from_millis(25);

/// hyper needs a few turns to read enough of a body to show that its client is not idle.
const LAST_LOOKS: usize = 8;

pub(super) struct Clients {
    limits: Limits,
    state: Mutex<State>,
    /// A place or some memory is free, or an upload has stopped waiting.
    changed: Notify,
}

#[derive(Default)]
struct State {
    last_id: u64,
    connected: HashMap<u64, Entry>,
    /// The bytes in all reservations. One may outlive its connection.
    reserved: usize,
    /// The uploads that wait for memory, by ids that rise with time.
    waiting: BTreeSet<u64>,
}

struct Entry {
    idle_since: Option<Instant>,
    reserved: usize,
    /// It has been told to close, and has done nothing since.
    is_evicted: bool,
    eviction: Arc<Notify>,
}

/// One connection. Clones share it.
#[derive(Clone)]
pub(super) struct Client {
    clients: Arc<Clients>,
    id: u64,
    eviction: Arc<Notify>,
}

/// Memory for one body, until this is dropped.
pub(super) struct Reservation {
    client: Client,
    bytes: usize,
}

/// An upload's place among those that wait, until this is dropped.
struct Waiting<'a> {
    clients: &'a Clients,
    id: u64,
}

impl Clients {
    pub(super) fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            limits,
            state: Mutex::default(),
            changed: Notify::new(),
        })
    }

    /// Waits for a place, which is the client's until it [leaves](Client::leave).
    pub(super) async fn admit(self: &Arc<Self>) -> Client {
        loop {
            let changed = self.changed.notified();
            if let Some(client) = self.try_admit() {
                return client;
            }
            self.evict_idlest();
            let _ = timeout(LOOK_EVERY, changed).await;
        }
    }

    /// Frees a place, if some client has been idle for long enough.
    pub(super) fn evict_idlest(&self) {
        self.lock()
            .evict_idlest(self.limits.idle_for_place, |_| true);
    }

    fn try_admit(self: &Arc<Self>) -> Option<Client> {
        let mut state = self.lock();
        if state.connected.len() >= self.limits.connections {
            return None;
        }
        let (id, eviction) = (state.next_id(), Arc::<Notify>::default());
        let entry = Entry {
            idle_since: Some(Instant::now()),
            reserved: 0,
            is_evicted: false,
            eviction: eviction.clone(),
        };
        state.connected.insert(id, entry);
        Some(Client {
            clients: self.clone(),
            id,
            eviction,
        })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Evicts one at a time: the last may yet free all that is wanted.
    fn evict_idlest(&mut self, idle_for: Duration, among: impl Fn(&Entry) -> bool) {
        let idle = self
            .connected
            .values_mut()
            .filter(|it| it.idle_since.is_some() && among(it));
        if let Some(idlest) = idle.min_by_key(|it| (!it.is_evicted, it.idle_since)) {
            idlest.evict_if_idle_for(idle_for);
        }
    }
}

impl Entry {
    fn evict_if_idle_for(&mut self, time: Duration) {
        if self.idle_since.is_some_and(|since| since.elapsed() >= time) {
            self.is_evicted = true;
            self.eviction.notify_one();
        }
    }
}

impl Client {
    pub(super) fn limits(&self) -> Limits {
        self.clients.limits
    }

    /// The server now waits for this client, however long it had before.
    pub(super) fn set_idle(&self) {
        self.set_idle_since(Some(Instant::now()));
    }

    /// The client now waits for the server.
    pub(super) fn set_busy(&self) {
        self.set_idle_since(None);
    }

    /// Ends when the connection is to be closed.
    pub(super) async fn evicted(&self) {
        loop {
            self.eviction.notified().await;
            // The server's thread may have been too busy to look at this socket. Each yield lets
            // it, and whatever the client has sent or read meanwhile calls the eviction off.
            for _ in 0..LAST_LOOKS {
                tokio::task::yield_now().await;
            }
            if self
                .clients
                .lock()
                .connected
                .get(&self.id)
                .is_none_or(|it| it.is_evicted)
            {
                return;
            }
        }
    }

    pub(super) fn leave(&self) {
        self.clients.lock().connected.remove(&self.id);
        self.clients.changed.notify_waiters();
    }

    /// Waits for memory for a request's body, all of it at once, so that half-read bodies cannot
    /// wait for each other. The newest goes first, or it would wait behind every upload that is
    /// going to stall.
    pub(super) async fn reserve_for_request(self, bytes: usize) -> Reservation {
        let (clients, limits) = (&*self.clients, self.limits());
        let waiting = Waiting::join(clients);
        loop {
            let changed = clients.changed.notified();
            let is_next = {
                let mut state = clients.lock();
                let is_next = state.waiting.last() == Some(&waiting.id);
                if is_next && state.reserved + bytes <= limits.memory {
                    return self.reserve(&mut state, bytes);
                } else if is_next {
                    state.evict_idlest(limits.idle_for_memory, |it| it.reserved > 0);
                }
                is_next
            };
            match is_next {
                true => drop(timeout(LOOK_EVERY, changed).await),
                false => changed.await,
            }
        }
    }

    /// A response is in memory already, so it cannot wait: it overdraws, which holds uploads back.
    /// Beyond twice the limit there is `None` for one that `may_be_refused`.
    pub(super) fn reserve_for_response(
        &self,
        bytes: usize,
        may_be_refused: bool,
    ) -> Option<Reservation> {
        let (limits, mut state) = (self.limits(), self.clients.lock());
        if state.reserved + bytes > limits.memory {
            for holder in state.connected.values_mut().filter(|it| it.reserved > 0) {
                holder.evict_if_idle_for(limits.idle_for_memory);
            }
        }
        (state.reserved < 2 * limits.memory || !may_be_refused)
            .then(|| self.reserve(&mut state, bytes))
    }

    fn reserve(&self, state: &mut State, bytes: usize) -> Reservation {
        state.reserved += bytes;
        if let Some(entry) = state.connected.get_mut(&self.id) {
            entry.reserved += bytes;
        }
        Reservation {
            client: self.clone(),
            bytes,
        }
    }

    fn set_idle_since(&self, since: Option<Instant>) {
        if let Some(entry) = self.clients.lock().connected.get_mut(&self.id) {
            (entry.idle_since, entry.is_evicted) = (since, false);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut state = self.client.clients.lock();
        state.reserved -= self.bytes;
        if let Some(entry) = state.connected.get_mut(&self.client.id) {
            entry.reserved -= self.bytes;
        }
        drop(state);
        self.client.clients.changed.notify_waiters();
    }
}

impl<'a> Waiting<'a> {
    fn join(clients: &'a Clients) -> Self {
        let mut state = clients.lock();
        let id = state.next_id();
        state.waiting.insert(id);
        Self { clients, id }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.clients.lock().waiting.remove(&self.id);
        self.clients.changed.notify_waiters();
    }
}
