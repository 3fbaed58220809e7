//! The pools, queues and timers that the console shows, each under a name of its own.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use shiftwork::{DelayQueue, PlatformHandle, PoolHandle, PriorityQueue, Queue, TimerHandle};

/// A queue that [`Console::watch_queue`](crate::Console::watch_queue) accepts: a [`Queue`], a
/// [`PriorityQueue`] or a [`DelayQueue`]. Other types cannot implement it.
pub trait AnyQueue: sealed::Measure + Clone {}

pub(crate) mod sealed {
    pub trait Measure: Send + Sync + 'static {
        fn depth(&self) -> usize;
        fn capacity(&self) -> Option<usize>;
        fn is_closed(&self) -> bool;
    }
}

macro_rules! any_queue {
    ($queue:ident, $($bound:tt)*) => {
        impl<T: $($bound)* + 'static> AnyQueue for $queue<T> {}

        impl<T: $($bound)* + 'static> sealed::Measure for $queue<T> {
            fn depth(&self) -> usize {
                self.len()
            }

            fn capacity(&self) -> Option<usize> {
                $queue::capacity(self)
            }

            fn is_closed(&self) -> bool {
                $queue::is_closed(self)
            }
        }
    };
}

any_queue!(Queue, Send);
any_queue!(PriorityQueue, Ord + Send);
any_queue!(DelayQueue, Send);

/// What a console shows.
#[derive(Default)]
pub struct Watched(Mutex<Lists>);

#[derive(Clone, Default)]
pub(crate) struct Lists {
    pub(crate) pools: Vec<(String, PoolHandle)>,
    pub(crate) queues: Vec<(String, Arc<dyn sealed::Measure>)>,
    pub(crate) timers: Vec<(String, TimerHandle)>,
    /// Each gives more of Prometheus's text.
    pub(crate) metrics: Vec<Arc<dyn Fn() -> String + Send + Sync>>,
    platforms: Vec<PlatformHandle>,
}

impl Watched {
    /// Shows a platform's timer and pools, including the pools that it makes later.
    pub fn add_platform(&self, platform: &PlatformHandle) {
        self.add_timer(&platform.timer());
        let mut lists = self.lock();
        lists.platforms.push(platform.clone());
        lists.find_new_pools();
    }

    pub(crate) fn add_pool(&self, pool: &PoolHandle) {
        add_once(&mut self.lock().pools, pool.name(), pool);
    }

    /// Shows a timer.
    pub fn add_timer(&self, timer: &TimerHandle) {
        add_once(&mut self.lock().timers, timer.name(), timer);
    }

    /// No longer shows a timer.
    pub fn remove_timer(&self, timer: &TimerHandle) {
        self.lock().timers.retain(|(_, listed)| listed != timer);
    }

    pub(crate) fn add_queue(&self, name: &str, queue: &impl AnyQueue) {
        add(&mut self.lock().queues, name, Arc::new(queue.clone()));
    }

    pub(crate) fn add_metrics(&self, read: impl Fn() -> String + Send + Sync + 'static) {
        self.lock().metrics.push(Arc::new(read));
    }

    /// Everything watched, with the pools that a platform has made since the last call.
    pub(crate) fn lists(&self) -> Lists {
        let mut lists = self.lock();
        lists.find_new_pools();
        lists.clone()
    }

    fn lock(&self) -> MutexGuard<'_, Lists> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lists {
    fn find_new_pools(&mut self) {
        for pool in self.platforms.iter().flat_map(PlatformHandle::pools) {
            add_once(&mut self.pools, pool.name(), &pool);
        }
    }
}

fn add_once<T: PartialEq + Clone>(list: &mut Vec<(String, T)>, name: &str, item: &T) {
    if list.iter().all(|(_, listed)| listed != item) {
        add(list, name, item.clone());
    }
}

/// Numbers a name that is taken, as Prometheus refuses two series with the same labels.
fn add<T>(list: &mut Vec<(String, T)>, name: &str, item: T) {
    let mut unique = name.to_owned();
    let mut number = 1;
    while list.iter().any(|(taken, _)| *taken == unique) {
        number += 1;
        unique = format!("{name}#{number}");
    }
    list.push((unique, item));
}
