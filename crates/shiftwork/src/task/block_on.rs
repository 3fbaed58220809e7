//! Waiting for a future on a thread.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use super::step;
use crate::wait::{Deadline, Monitor};

/// Runs a future on this thread until it is ready, waiting in a way that virtual time sees. It is no
/// runtime: a future that needs tokio's sockets or timers does not work here.
///
/// ```
/// let pool = shiftwork::Pool::fixed(2);
/// let (six, seven) = (pool.submit(|| 6)?, pool.submit(|| 7)?);
/// let product = shiftwork::task::block_on(async { Ok(six.await? * seven.await?) });
/// assert_eq!(product, Ok::<_, shiftwork::TaskError>(42));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let mut future = pin!(future.into_future());
    let signal = Arc::new(Signal(Monitor::new(false)));
    let waker = Waker::from(signal.clone());
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        step::run_deferred();
        let woken = signal.0.lock();
        *woken.wait_until(Deadline::Never, "a future", |woken| *woken) = false;
    }
}

/// Not the thread's own waker, whose wake-up a blocking call inside the future would use up.
struct Signal(Monitor<bool>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        let mut woken = self.0.lock();
        *woken = true;
        woken.notify_all();
    }
}
