//! The ways to send a call.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use shiftwork::task::{self, Task};
use shiftwork_call::{Call, CallId, Canceller, ErrorKind, PendingCall, seam};

use crate::attempts::Attempts;
use crate::background;
use crate::error::Error;
use crate::protocol::Dubbo;
use crate::response::Response;

/// An encoded call that has not been sent, from [`Service::prepare`](crate::Service::prepare).
///
/// ```no_run
/// # async fn run(users: shiftwork_dubbo::Service) -> Result<(), shiftwork_dubbo::Error> {
/// let count = users.prepare("count", &[], &[])?.start().await?.value;
/// users.prepare("count", &[], &[])?.then(|response| println!("{response:?}"))?;
/// # Ok(()) }
/// ```
#[must_use = "nothing is sent until `wait`, `then` or `start`"]
pub struct Invocation(Plan);

enum Plan {
    Once(Call<Dubbo>),
    /// The id is made only if it is asked for.
    Failover(Attempts, OnceLock<CallId>),
}

enum Started {
    Once(PendingCall<Dubbo>),
    Failover(Result<CancelOnDrop, Error>, Task<Result<Response, Error>>),
}

struct CancelOnDrop(Canceller);

impl Invocation {
    pub(crate) fn once(call: Call<Dubbo>) -> Self {
        Self(Plan::Once(call))
    }

    pub(crate) fn with_failover(attempts: Attempts) -> Self {
        Self(Plan::Failover(attempts, OnceLock::new()))
    }

    /// The id that a [late reply](shiftwork_call::ClientBuilder::on_late_reply) would come with.
    ///
    /// A call of a cluster, or one with `retries`, may be sent more than once. Its id tells it from
    /// other calls, but no late reply has it.
    pub fn id(&self) -> CallId {
        // Far above any that a connection will reach.
        static NEXT: AtomicU64 = AtomicU64::new(1 << 63);
        match &self.0 {
            Plan::Once(call) => call.id(),
            Plan::Failover(_, id) => {
                *id.get_or_init(|| seam::call_id(NEXT.fetch_add(1, Ordering::Relaxed)))
            }
        }
    }

    /// Sends the call and blocks until it ends.
    pub fn wait(self) -> Result<Response, Error> {
        self.block(|call| call.wait()?)
    }

    /// Sends the call and returns at once. Unless that fails, the callback runs exactly once, on the
    /// client's executor. If a cluster's call ends while no provider is connected, that is a worker of
    /// the connector's platform.
    pub fn then(
        self,
        callback: impl FnOnce(Result<Response, Error>) + Send + 'static,
    ) -> Result<Canceller, Error> {
        let id = self.id();
        match self.0 {
            Plan::Once(call) => Ok(call.then(|it| callback(it.map_err(Error::Call).flatten()))?),
            Plan::Failover(attempts, _) => background::start(attempts, id, Box::new(callback)),
        }
    }

    /// Sends the call now and returns its future, for any runtime. Dropping that cancels the call.
    ///
    /// With a cluster or `retries`, the executor moves the call from one attempt to the next, and
    /// reports its timeout. So the executor's own threads must not block on this future: they can
    /// [`wait`](Self::wait).
    pub fn start(self) -> impl Future<Output = Result<Response, Error>> + Send + 'static {
        let started = match self.0 {
            Plan::Once(call) => Started::Once(call.start()),
            Plan::Failover(..) => {
                let (promise, task) = task::promise();
                let canceller = self.then(|result| promise.complete(result));
                Started::Failover(canceller.map(CancelOnDrop), task)
            }
        };
        async move {
            match started {
                Started::Once(pending) => pending.await?,
                Started::Failover(canceller, task) => {
                    let _canceller = canceller?;
                    // The promise is broken only if the thread that should keep it panics.
                    let broken = |_| seam::call_error(ErrorKind::Disconnected, true);
                    task.await.map_err(broken)?
                }
            }
        }
    }

    /// `send` blocks for one attempt.
    pub(crate) fn block<T>(
        self,
        send: impl Fn(Call<Dubbo>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match self.0 {
            Plan::Once(call) => send(call),
            Plan::Failover(attempts, _) => attempts.run(send),
        }
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl fmt::Debug for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Invocation").field(&self.id()).finish()
    }
}
