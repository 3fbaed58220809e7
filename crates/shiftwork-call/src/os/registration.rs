//! Keeps a socket's events from the I/O thread while a caller waits for them itself.

use std::net::Shutdown;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use mio::net::TcpStream;
use mio::{Registry, Token};
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// What the I/O thread is told about one socket. It always hears of an error or a hang-up.
pub(crate) struct Registration {
    registry: Arc<Registry>,
    token: Token,
    wants: Mutex<Wants>,
}

struct Wants {
    /// A count, since one caller may pause them before the last has resumed them.
    pauses: u32,
    /// Each change of interest reports a writable socket anew, so that is asked for only in need.
    room_to_write: bool,
}

impl Registration {
    /// For a socket that is registered as readable and writable.
    pub(crate) fn new(registry: &Arc<Registry>, token: Token) -> Option<Self> {
        Some(Self {
            registry: registry.clone(),
            token,
            wants: Mutex::new(Wants {
                pauses: 0,
                room_to_write: true,
            }),
        })
    }

    pub(crate) fn pause_events(&self, socket: &TcpStream) {
        self.change(socket, |wants| wants.pauses += 1);
    }

    /// The I/O thread is then told of anything that is still unread.
    pub(crate) fn resume_events(&self, socket: &TcpStream) {
        self.change(socket, |wants| wants.pauses -= 1);
    }

    pub(crate) fn note_write(&self, socket: &TcpStream, would_block: bool) {
        self.change(socket, |wants| wants.room_to_write = would_block);
    }

    /// A caller that reads may keep the socket open, and its token will be the next connection's.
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
        events.set(EventFlags::IN | EventFlags::RDHUP, self.pauses == 0);
        events.set(EventFlags::OUT, self.room_to_write);
        events
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::TcpListener;

    use mio::{Events, Interest, Poll};

    use super::*;

    #[test]
    fn the_io_thread_hears_of_bytes_only_once_every_pause_has_ended() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut peer = listener.accept().unwrap().0;
        let (mut poll, mut events) = (Poll::new().unwrap(), Events::with_capacity(4));
        let registry = Arc::new(poll.registry().try_clone().unwrap());
        let both = Interest::READABLE | Interest::WRITABLE;
        registry.register(&mut socket, Token(1), both).unwrap();
        let registration = Registration::new(&registry, Token(1)).unwrap();
        let mut hears = || {
            poll.poll(&mut events, Some(Duration::ZERO)).unwrap();
            events.iter().any(|event| event.is_readable())
        };

        (0..2).for_each(|_| registration.pause_events(&socket));
        peer.write_all(b"reply").unwrap();
        assert!(registration.wait_readable(&socket, Duration::from_secs(60)));
        assert!(!hears());
        registration.resume_events(&socket);
        assert!(!hears());
        registration.resume_events(&socket);
        assert!(hears());
    }
}
