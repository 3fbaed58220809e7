//! Tells those who listen that something was committed. A hint may be lost, or come for nothing.

use std::sync::{Arc, Mutex, Weak};

use crate::lock;

/// Keeps a [`listen`](crate::Store::listen) callback in force until it is dropped.
#[must_use = "dropping it ends the subscription"]
pub struct Subscription {
    _callback: Arc<Callback>,
}

/// Is given the name of a channel, and must not wait.
pub(crate) type Announce = Box<dyn Fn(&str) + Send + Sync>;

type Callback = dyn Fn() + Send + Sync;

#[derive(Default)]
pub(crate) struct Hints(Mutex<Vec<(String, Weak<Callback>)>>);

impl Hints {
    pub(crate) fn subscribe(&self, channel: &str, callback: Arc<Callback>) -> Subscription {
        let mut listeners = lock(&self.0);
        listeners.retain(|(_, callback)| callback.strong_count() > 0);
        listeners.push((channel.to_owned(), Arc::downgrade(&callback)));
        Subscription {
            _callback: callback,
        }
    }

    /// Calls the listeners of every channel that `is_meant`.
    pub(crate) fn announce(&self, is_meant: impl Fn(&str) -> bool) {
        let callbacks: Vec<_> = lock(&self.0)
            .iter()
            .filter(|(channel, _)| is_meant(channel))
            .filter_map(|(_, callback)| callback.upgrade())
            .collect();
        for callback in callbacks {
            callback();
        }
    }
}
