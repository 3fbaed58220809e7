//! Drives a call's attempts with no thread of its own: each step starts from the callback of the last.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use shiftwork_call::seam::{self, Cancel};
use shiftwork_call::{CallId, Canceller};

use crate::attempts::{Attempts, Peers, Step};
use crate::error::Error;
use crate::response::Response;

type Callback = Box<dyn FnOnce(Result<Response, Error>) + Send>;

/// Kept alive by the attempt or the pause that is under way.
struct Background(Mutex<Progress>);

struct Progress {
    attempts: Attempts,
    /// Taken by whoever ends the call.
    callback: Option<Callback>,
    /// `None` during a pause.
    attempt: Option<Canceller>,
    is_cancelled: bool,
}

/// On an error the call was turned away unsent, and the callback is dropped.
pub(crate) fn start(
    attempts: Attempts,
    id: CallId,
    callback: Callback,
) -> Result<Canceller, Error> {
    let call = Arc::new(Background(Mutex::new(Progress {
        attempts,
        callback: None,
        attempt: None,
        is_cancelled: false,
    })));
    let mut progress = call.lock();
    call.advance(&mut progress)?;
    progress.callback = Some(callback);
    Ok(seam::canceller(Arc::<Background>::downgrade(&call), id))
}

impl Background {
    /// Starts the next attempt or pause, which another thread will resume from.
    fn advance(self: &Arc<Self>, progress: &mut Progress) -> Result<(), Error> {
        progress.attempt = None;
        let attempts = &mut progress.attempts;
        loop {
            let this = self.clone();
            match (attempts.next()?, &attempts.peers) {
                (Step::Send(call), _) => {
                    match call.then(move |it| this.resume(Some(it.map_err(Error::Call).flatten())))
                    {
                        Ok(attempt) => {
                            progress.attempt = Some(attempt);
                            return Ok(());
                        }
                        Err(error) => attempts.fail(error.into())?,
                    }
                }
                (Step::Pause(pause), Peers::Many(route)) => {
                    let platform = seam::platform(&route.connections.connector);
                    let set = platform.execute_after(pause, move || this.resume(None));
                    return set.map(drop).map_err(|_| attempts.cancelled(false));
                }
                (Step::Pause(_), Peers::One(..)) => {
                    unreachable!("a client's calls wait in the client")
                }
            }
        }
    }

    /// Goes on after an attempt with this outcome, or after a pause.
    fn resume(self: Arc<Self>, outcome: Option<Result<Response, Error>>) {
        let mut progress = self.lock();
        let going_on = match outcome {
            Some(Ok(response)) => return finish(progress, Ok(response)),
            Some(Err(error)) => progress.attempts.fail(error),
            None => Ok(()),
        };
        let going_on = going_on.and_then(|()| match progress.is_cancelled {
            true => Err(progress.attempts.cancelled(false)),
            false => self.advance(&mut progress),
        });
        if let Err(error) = going_on {
            finish(progress, Err(error));
        }
    }

    fn lock(&self) -> MutexGuard<'_, Progress> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn finish(mut progress: MutexGuard<'_, Progress>, result: Result<Response, Error>) {
    let callback = progress.callback.take();
    drop(progress);
    if let Some(callback) = callback {
        callback(result);
    }
}

impl Cancel for Background {
    fn cancel(&self, _: CallId) -> bool {
        let mut progress = self.lock();
        let is_over =
            progress.callback.is_none() || std::mem::replace(&mut progress.is_cancelled, true);
        !is_over && progress.attempt.as_ref().is_none_or(Canceller::cancel)
    }
}

/// A platform that ends during a pause drops its timer, and the callback must still run.
impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(callback) = self.callback.take() {
            callback(Err(self.attempts.cancelled(false)));
        }
    }
}
