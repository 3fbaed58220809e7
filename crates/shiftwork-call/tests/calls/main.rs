//! The call client, against a peer that each test plays by hand over a real socket.

mod closing;
mod connecting;
mod deadlines;
mod framing;
mod lone_caller;
mod loops;
mod peer_requests;
mod replies;
mod scale;
mod support;
#[cfg(feature = "tls")]
mod tls;
mod window;
