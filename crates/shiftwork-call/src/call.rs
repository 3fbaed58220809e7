//! One call, and the ways to send it.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use shiftwork::Task;
use shiftwork::task::{self, Promise};

use crate::blocking::{self, join, kept};
use crate::error::{CallError, ErrorKind};
use crate::ids::CallId;
use crate::link::{Link, Outcome, Waiter};
use crate::owner::Owner;
use crate::protocol::Protocol;
use crate::seam::Cancel;
use crate::settings::{Dispatch, after};

/// An encoded request that has not been sent, from [`Client::prepare`](crate::Client::prepare).
///
/// ```
#[doc = include_str!("echo_for_docs.txt")]
/// # let client = Connector::new()?.client(address, Echo).build()?;
/// match client.prepare("transfer 10")?.timeout(Duration::from_secs(20)).wait() {
///     Ok(reply) => assert_eq!(reply, "transfer 10"),
///     Err(error) if error.may_have_reached_peer() => panic!("ask before trying again: {error}"),
///     Err(error) => panic!("safe to try again: {error}"),
/// }
/// # Ok::<(), BoxError>(())
/// ```
#[must_use = "nothing is sent until `wait`, `then`, `start` or `send`"]
pub struct Call<P: Protocol> {
    link: Arc<Owner<P>>,
    id: CallId,
    frame: Vec<u8>,
    timeout: Duration,
}

/// The future of a call under way, on any runtime. Dropping it cancels the call.
#[must_use = "dropping the future cancels the call"]
pub struct PendingCall<P: Protocol> {
    link: Arc<Link<P>>,
    id: CallId,
    /// The error if the call was turned away.
    task: Result<Task<Outcome<P>>, CallError>,
}

/// Cancels a call that has a callback. Dropping it leaves the call alone.
#[derive(Clone)]
pub struct Canceller {
    pub(crate) link: Weak<dyn Cancel>,
    pub(crate) id: CallId,
}

impl<P: Protocol> Call<P> {
    pub(crate) fn new(link: Arc<Owner<P>>, id: CallId, frame: Vec<u8>) -> Self {
        Self {
            timeout: link.settings.timeout,
            link,
            id,
            frame,
        }
    }

    /// The id that a [late reply](crate::ClientBuilder::on_late_reply) to this call would come with.
    pub fn id(&self) -> CallId {
        self.id
    }

    /// Replaces the client's timeout. It counts from the moment of sending.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sends the request and blocks until it ends.
    ///
    /// This thread keeps the deadline itself, so no stuck thread or full pool can delay the timeout.
    pub fn wait(self) -> Result<P::Incoming, CallError> {
        if self.link.settings.dispatch == Dispatch::Pool {
            return self.block(Waiter::Promise);
        }
        let reply = blocking::call(&self.link, self.id, self.frame, self.timeout)?;
        self.link.decode(&reply)
    }

    /// Sends the request and returns at once. The callback runs exactly once, on the executor.
    ///
    /// On an error the call was turned away unsent, and the callback is dropped.
    pub fn then(
        self,
        callback: impl FnOnce(Result<P::Incoming, CallError>) + Send + 'static,
    ) -> Result<Canceller, CallError> {
        let deadline = after(Instant::now(), self.timeout);
        self.link.begin(
            self.id,
            self.frame,
            Some(deadline),
            Waiter::Callback(Box::new(callback)),
        )?;
        let link: Weak<Link<P>> = Arc::downgrade(&self.link.0);
        Ok(Canceller { link, id: self.id })
    }

    /// Sends the request now, without waiting to be polled, and returns its future.
    pub fn start(self) -> PendingCall<P> {
        let (promise, task) = task::promise();
        let deadline = after(Instant::now(), self.timeout);
        let begun = self.link.begin(
            self.id,
            self.frame,
            Some(deadline),
            Waiter::Promise(promise),
        );
        PendingCall {
            link: self.link.0.clone(),
            id: self.id,
            task: begun.map(|_| task),
        }
    }

    /// Sends a request that has no reply, and blocks until the operating system has all of it.
    pub fn send(self) -> Result<(), CallError> {
        self.block(Waiter::OneWay)
    }

    fn block<T: Send + 'static>(
        self,
        waiter: fn(Promise<Result<T, CallError>>) -> Waiter<P>,
    ) -> Result<T, CallError> {
        let (promise, task) = task::promise();
        self.link
            .begin(self.id, self.frame, None, waiter(promise))?;
        join(&self.link, self.id, task, self.timeout)
    }
}

impl<P: Protocol> PendingCall<P> {
    /// Ends the call, and returns the error that says whether the peer may have the request.
    ///
    /// `None` if it has ended already, in which case the future gives its result.
    pub fn cancel(&mut self) -> Option<CallError> {
        let error = self.link.abandon(self.id, ErrorKind::Cancelled)?;
        self.task = Err(error.clone());
        Some(error)
    }
}

impl<P: Protocol> Future for PendingCall<P> {
    type Output = Result<P::Incoming, CallError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(match &mut self.get_mut().task {
            Ok(task) => kept(ready!(Pin::new(task).poll(context))),
            Err(error) => Err(error.clone()),
        })
    }
}

impl<P: Protocol> Drop for PendingCall<P> {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl Canceller {
    /// Ends the call, and has its callback told so. `false` if it had ended already.
    ///
    /// The peer is not told, and its reply will be a late one.
    pub fn cancel(&self) -> bool {
        self.link.upgrade().is_some_and(|link| link.cancel(self.id))
    }
}

impl<P: Protocol> Cancel for Link<P> {
    fn cancel(&self, id: CallId) -> bool {
        let mut shared = self.lock();
        let Some(call) = shared.table.remove(id) else {
            return false;
        };
        shared.fail([call], |written| {
            CallError::new(ErrorKind::Cancelled, written)
        });
        drop(shared);
        self.notifier.notify();
        true
    }
}

impl<P: Protocol> fmt::Debug for Call<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.id).finish()
    }
}

impl<P: Protocol> fmt::Debug for PendingCall<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PendingCall").field(&self.id).finish()
    }
}

impl fmt::Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Canceller").field(&self.id).finish()
    }
}
