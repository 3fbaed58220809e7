//! Bounds the time and the memory that a request's body may take.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use axum::BoxError;
use hyper::Request;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use tokio::time::{Instant, Sleep};

use super::clients::{Client, Reservation};

/// The most that a route may read of a body. One of unknown length is counted as this.
pub const MAX_BODY: usize = 8 << 20;

/// So much of a body is read without a reservation, so that small requests never wait for large
/// ones. It is also how much a client must send not to be idle.
const SMALL: usize = 16 << 10;

/// In the extensions of a request whose body may be large. Work that can outlive the request keeps
/// it, and the body's memory then stays counted.
#[derive(Clone)]
pub struct BodyMemory(Arc<Shared>);

#[derive(Default)]
struct Shared {
    reservation: OnceLock<Reservation>,
    was_read: AtomicBool,
    found_no_memory: AtomicBool,
}

/// A body that is read only once it has memory, and fails unless it arrives by a deadline.
pub(super) struct RequestBody {
    body: Incoming,
    client: Client,
    shared: Arc<Shared>,
    /// The bytes to reserve once [`SMALL`] have been read, until that is begun.
    unreserved: Option<usize>,
    reserving: Option<Pin<Box<dyn Future<Output = Reservation> + Send>>>,
    received: usize,
    /// What had been received when the client was last counted as newly idle.
    received_when_idle: Option<usize>,
    deadline: Instant,
    /// Made on the first wait, which most bodies never come to.
    alarm: Option<Pin<Box<Sleep>>>,
}

/// Also gives a handle that tells what became of the body.
pub(super) fn bound(
    request: Request<Incoming>,
    client: &Client,
) -> (Request<RequestBody>, BodyMemory) {
    let (mut head, body) = request.into_parts();
    let shared = Arc::new(Shared {
        was_read: body.is_end_stream().into(),
        ..Shared::default()
    });
    let length = body
        .size_hint()
        .upper()
        .unwrap_or(u64::MAX)
        .min(MAX_BODY as u64) as usize;
    let unreserved = Some(length).filter(|&length| length > SMALL);
    if unreserved.is_some() {
        head.extensions.insert(BodyMemory(shared.clone()));
    }
    let body = RequestBody {
        body,
        client: client.clone(),
        shared: shared.clone(),
        unreserved,
        reserving: None,
        received: 0,
        received_when_idle: None,
        deadline: Instant::now() + client.limits().patience,
        alarm: None,
    };
    (Request::from_parts(head, body), BodyMemory(shared))
}

impl BodyMemory {
    pub(super) fn was_read(&self) -> bool {
        self.0.was_read.load(Ordering::Relaxed)
    }

    /// Whether its time ran out while it waited for memory, which is not the client's fault.
    pub(super) fn found_no_memory(&self) -> bool {
        self.0.found_no_memory.load(Ordering::Relaxed)
    }
}

impl RequestBody {
    fn poll_memory(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if let Some(bytes) = self.unreserved.take_if(|_| self.received >= SMALL) {
            self.reserving = Some(Box::pin(self.client.clone().reserve_for_request(bytes)));
        }
        if let Some(reserving) = &mut self.reserving {
            let _ = self
                .shared
                .reservation
                .set(ready!(reserving.as_mut().poll(context)));
            // The wait was not the client's doing.
            self.deadline = Instant::now() + self.client.limits().patience;
            (self.reserving, self.alarm, self.received_when_idle) = (None, None, None);
        }
        Poll::Ready(())
    }

    fn note(&mut self, frame: Option<&Result<Frame<Bytes>, hyper::Error>>) {
        let data = frame.and_then(|frame| frame.as_ref().ok()?.data_ref());
        self.received += data.map_or(0, Bytes::len);
        if frame.is_none() || self.body.is_end_stream() {
            self.shared.was_read.store(true, Ordering::Relaxed);
            self.client.set_busy();
        }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        if this.poll_memory(context).is_ready()
            && let Poll::Ready(frame) = Pin::new(&mut this.body).poll_frame(context)
        {
            this.note(frame.as_ref());
            return Poll::Ready(frame.map(|frame| frame.map_err(BoxError::from)));
        }
        if this
            .received_when_idle
            .is_none_or(|then| this.received - then >= SMALL)
        {
            this.received_when_idle = Some(this.received);
            this.client.set_idle();
        }
        let alarm = || Box::pin(tokio::time::sleep_until(this.deadline));
        ready!(this.alarm.get_or_insert_with(alarm).as_mut().poll(context));
        let was_waiting = this.reserving.take().is_some();
        this.shared
            .found_no_memory
            .store(was_waiting, Ordering::Relaxed);
        Poll::Ready(Some(Err("the request body took too long to arrive".into())))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
