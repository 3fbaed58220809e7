//! Catches the panics of user code.
//!
//! A destructor is user code too, and one that panics while its thread is unwinding aborts the
//! process. So whatever may hold a user's value at such a time drops it through this module.

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};

/// A caught panic. Two are equal when their messages are.
pub struct Panic(Box<Caught>);

struct Caught {
    message: Option<String>,
    /// The mutex is never locked. It is here to make the payload `Sync`.
    payload: Mutex<Box<dyn Any + Send>>,
}

impl Panic {
    #[cold]
    fn new(payload: Box<dyn Any + Send>) -> Self {
        let literal = payload.downcast_ref::<&str>().map(|&text| text.to_owned());
        Self(Box::new(Caught {
            message: literal.or_else(|| payload.downcast_ref::<String>().cloned()),
            payload: Mutex::new(payload),
        }))
    }

    /// The text given to `panic!`, unless the payload was not text.
    pub fn message(&self) -> Option<&str> {
        self.0.message.as_deref()
    }

    /// The value that the panic carried.
    pub fn into_payload(self) -> Box<dyn Any + Send> {
        (self.0.payload.into_inner()).unwrap_or_else(PoisonError::into_inner)
    }

    /// Goes on with the panic on this thread.
    pub fn resume(self) -> ! {
        panic::resume_unwind(self.into_payload())
    }

    /// A panic with the same message. Its payload is that message, or `()`.
    pub(crate) fn duplicate(&self) -> Self {
        match self.message() {
            Some(message) => Self::new(Box::new(message.to_owned())),
            None => Self::new(Box::new(())),
        }
    }

    /// Drops it, even if the payload's destructor panics in turn.
    #[cold]
    pub(crate) fn dispose(self) {
        if let Err(second) = catch(|| drop(self)) {
            std::mem::forget(second);
        }
    }
}

impl PartialEq for Panic {
    fn eq(&self, other: &Self) -> bool {
        self.message() == other.message()
    }
}

impl Eq for Panic {}

impl fmt::Debug for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Panic").field(&self.message()).finish()
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message() {
            Some(message) => write!(f, "the task panicked: {message}"),
            None => f.write_str("the task panicked"),
        }
    }
}

impl Error for Panic {}

#[inline(always)]
pub(crate) fn catch<R>(user_code: impl FnOnce() -> R) -> Result<R, Panic> {
    panic::catch_unwind(AssertUnwindSafe(user_code)).map_err(Panic::new)
}

/// For user code whose panic has nobody to go to: a hook, a destructor, a waker. The process's
/// panic hook has reported it already.
pub(crate) fn contain(user_code: impl FnOnce()) {
    catch(user_code).unwrap_or_else(Panic::dispose);
}

/// Drops values whose panics have nobody to go to.
pub(crate) fn discard<T>(values: impl IntoIterator<Item = T>) {
    (values.into_iter()).for_each(|value| contain(|| drop(value)));
}

/// Runs user code from a destructor. Its panic goes on to the caller, unless that would abort.
pub(crate) fn contain_if_unwinding(user_code: impl FnOnce()) {
    if std::thread::panicking() {
        contain(user_code);
    } else {
        user_code();
    }
}

/// Drops every value, from a destructor. The first panic then goes on, unless that would abort.
pub(crate) fn drop_all<T>(values: impl IntoIterator<Item = T>) {
    let mut values = values.into_iter();
    if let Err(first) = catch(|| values.by_ref().for_each(drop)) {
        discard(values);
        contain_if_unwinding(|| first.resume());
    }
}
