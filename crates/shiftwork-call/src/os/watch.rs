//! Keeps a socket's events from the I/O thread while a caller waits for them itself.

use std::net::Shutdown;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use mio::net::TcpStream;
use mio::{Registry, Token};
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// What the I/O thread is told about one socket. It always hears of an error or a hang-up.
pub(crate) struct Watch {
    registry: Arc<Registry>,
    token: Token,
    wants: Mutex<Wants>,
}

struct Wants {
    /// A count, since one caller may mute before the last has unmuted.
    muted: u32,
    /// Each change of interest reports a writable socket anew, so that is asked for only in need.
    room_to_write: bool,
}

impl Watch {
    /// For a socket that is registered as readable and writable.
    pub(crate) fn new(registry: &Arc<Registry>, token: Token) -> Option<Self> {
        Some(Self {
            registry: registry.clone(),
            token,
            wants: Mutex::new(Wants {
                muted: 0,
                room_to_write: true,
            }),
        })
    }

    pub(crate) fn mute(&self, socket: &TcpStream) {
        self.change(socket, |wants| wants.muted += 1);
    }

    /// The I/O thread is then told of anything that is still unread.
    pub(crate) fn unmute(&self, socket: &TcpStream) {
        self.change(socket, |wants| wants.muted -= 1);
    }

    pub(crate) fn note_write(&self, socket: &TcpStream, would_block: bool) {
        self.change(socket, |wants| wants.room_to_write = would_block);
    }

    /// A borrower may keep the socket open, and its token will be the next connection's.
    pub(crate) fn forget(&self, socket: &TcpStream) {
        // It fails only if that is done already.
        let _ = epoll::delete(&self.registry, socket);
    }

    pub(crate) fn wait_readable(&self, socket: &TcpStream, wait: Duration) -> bool {
        let mut sockets = [PollFd::new(socket, PollFlags::IN)];
        let polled = poll(&mut sockets, Timespec::try_from(wait).ok().as_ref());
        polled.is_ok() && sockets[0].revents() == PollFlags::IN
    }

    fn change(&self, socket: &TcpStream, change: impl FnOnce(&mut Wants)) {
        let mut wants = self.wants.lock().unwrap_or_else(PoisonError::into_inner);
        let before = wants.events();
        change(&mut wants);
        // mio cannot ask for no event at all, so this goes past it, with the data that it would give.
        let (events, token) = (wants.events(), EventData::new_u64(self.token.0 as u64));
        if events != before && epoll::modify(&self.registry, socket, token, events).is_err() {
            // Left unwatched, the connection would hang.
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl Wants {
    fn events(&self) -> EventFlags {
        let mut events = EventFlags::ET;
        events.set(EventFlags::IN | EventFlags::RDHUP, self.muted == 0);
        events.set(EventFlags::OUT, self.room_to_write);
        events
    }
}
