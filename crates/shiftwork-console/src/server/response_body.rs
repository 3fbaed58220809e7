//! Counts a large response's memory until its client has read it.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::response::Response;
use hyper::body::{Body, Bytes, Frame, SizeHint};

use super::clients::{Client, Reservation};

/// hyper asks for the next chunk when it has written the last, which shows that the client reads.
const CHUNK: usize = 64 << 10;

struct ResponseBody {
    rest: Bytes,
    client: Client,
    _memory: Reservation,
}

/// `None` if there is no memory for a response that `may_be_refused`.
pub(super) async fn bound(
    response: Response,
    client: &Client,
    may_be_refused: bool,
) -> Option<Response> {
    if response.body().size_hint().lower() <= CHUNK as u64 {
        return Some(response);
    }
    let (head, body) = response.into_parts();
    // Routes make their responses whole, so this copies nothing.
    let rest = axum::body::to_bytes(body, usize::MAX).await.ok()?;
    let body = ResponseBody {
        _memory: client.reserve_for_response(rest.len(), may_be_refused)?,
        client: client.clone(),
        rest,
    };
    Some(Response::from_parts(head, axum::body::Body::new(body)))
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.client.set_idle();
        let length = self.rest.len().min(CHUNK);
        // A slice would keep the whole in memory after the reservation has gone.
        let chunk = Bytes::copy_from_slice(&self.rest.split_to(length));
        Poll::Ready((length > 0).then(|| Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.rest.len() as u64)
    }
}
