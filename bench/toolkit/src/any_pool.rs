//! Our pool and its Rust peers behind one interface.

use std::time::Duration;

use crate::tally;

pub trait AnyPool: Sync {
    const NAME: &str;

    fn with_workers(workers: usize) -> Self;

    fn execute(&self, task: impl FnOnce() + Send + 'static);

    /// Runs the task on a worker and waits for its result.
    fn call(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64;
}

pub struct Ours(shiftwork::Pool);

impl AnyPool for Ours {
    const NAME: &str = crate::metrics::OURS;

    fn with_workers(workers: usize) -> Self {
        Self(shiftwork::Pool::fixed(workers))
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.0.execute(task).unwrap();
    }

    fn call(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        self.0.submit(task).unwrap().join().unwrap()
    }
}

pub struct Rusty(rusty_pool::ThreadPool);

impl AnyPool for Rusty {
    const NAME: &str = "rusty_pool";

    fn with_workers(workers: usize) -> Self {
        Self(rusty_pool::ThreadPool::new(
            workers,
            workers,
            Duration::from_secs(60),
        ))
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.0.execute(task);
    }

    fn call(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        self.0.evaluate(task).await_complete()
    }
}

pub struct Threadpool(threadpool::ThreadPool);

impl AnyPool for Threadpool {
    const NAME: &str = "threadpool";

    fn with_workers(workers: usize) -> Self {
        Self(threadpool::ThreadPool::new(workers))
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.0.execute(task);
    }

    /// It has no task handles, so its users send the result back.
    fn call(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        self.0.execute(move || sender.send(task()).unwrap());
        receiver.recv().unwrap()
    }
}

pub struct Rayon(rayon::ThreadPool);

impl AnyPool for Rayon {
    const NAME: &str = "rayon";

    fn with_workers(workers: usize) -> Self {
        Self(
            rayon::ThreadPoolBuilder::new()
                .num_threads(workers)
                .build()
                .unwrap(),
        )
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.0.spawn(task);
    }

    fn call(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        self.0.install(task)
    }
}

pub struct SpawnBlocking(tokio::runtime::Runtime);

impl AnyPool for SpawnBlocking {
    const NAME: &str = "spawn_blocking";

    fn with_workers(workers: usize) -> Self {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        Self(builder.max_blocking_threads(workers).build().unwrap())
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.0.spawn_blocking(task);
    }

    fn call(&self, task: impl FnOnce() -> u64 + Send + 'static) -> u64 {
        self.0.block_on(self.0.spawn_blocking(task)).unwrap()
    }
}

/// A pool that has had enough work to start its threads.
pub fn started<P: AnyPool>(workers: usize) -> P {
    let pool = P::with_workers(workers);
    tally::expect(256, || {
        (0..256).for_each(|_| pool.execute(tally::count_one))
    });
    pool
}

pub const RUST_PEERS: [&str; 4] = [
    Rusty::NAME,
    Threadpool::NAME,
    Rayon::NAME,
    SpawnBlocking::NAME,
];

/// Adds every Rust pool to a row. The expression is a contender, in which `$P` is the pool's type.
macro_rules! with_each_pool {
    ($row:expr, $P:ident => $contender:expr) => {
        with_each_pool!($row, $P => $contender, Ours Rusty Threadpool Rayon SpawnBlocking)
    };
    ($row:expr, $P:ident => $contender:expr, $($pool:ident)+) => {
        $row$(.contender(<$crate::any_pool::$pool>::NAME, {
            type $P = $crate::any_pool::$pool;
            $contender
        }))+
    };
}

pub(crate) use with_each_pool;
