//! The Rust crate graphile_worker as a peer, with a handler that waits for a receiver.
//!
//! Its arguments are a database's URL, the URL that workers reach it by, and the receiver's time in
//! milliseconds. Given a line `JOBS CONCURRENCY DRIVER QUEUES QUEUE_SIZE BATCH_DELAY_MS`, it adds that
//! many jobs, works them off, and prints the seconds from the first until all are recorded.

use std::error::Error;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use graphile_worker::tokio_postgres::TokioPostgresDatabase;
use graphile_worker::{
    Database, IntoTaskHandlerResult, JobSpec, LocalQueueConfig, TaskHandler, WorkerContext,
    WorkerOptions, WorkerUtils,
};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use tokio::sync::Notify;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The crate's default.
const CONNECTIONS: u32 = 20;

#[derive(Debug)]
struct Progress {
    jobs: usize,
    receiver: Duration,
    started: OnceLock<Instant>,
    handled: AtomicUsize,
    finished: Notify,
}

#[derive(Clone, Serialize, Deserialize)]
struct Call {}

impl TaskHandler for Call {
    const IDENTIFIER: &'static str = "call";

    async fn run(self, context: WorkerContext) -> impl IntoTaskHandlerResult {
        let progress = context.get_ext::<Arc<Progress>>().expect("it was added");
        progress.started.get_or_init(Instant::now);
        tokio::time::sleep(progress.receiver).await;
        if progress.handled.fetch_add(1, Ordering::Relaxed) + 1 == progress.jobs {
            progress.finished.notify_one();
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [near, far, millis] = &arguments[..] else {
        return Err("give two URLs and a time".into());
    };
    let (near, receiver) = (
        PgPool::connect(near).await?,
        Duration::from_millis(millis.parse()?),
    );
    WorkerUtils::new(near.clone(), "graphile_worker")
        .migrate()
        .await?;
    // The test before each use would cost a round trip.
    let sqlx = PgPoolOptions::new()
        .max_connections(CONNECTIONS)
        .test_before_acquire(false);
    let sqlx = Database::from(sqlx.connect_lazy(far)?);
    let tokio_postgres =
        Database::from(TokioPostgresDatabase::from_url(far, CONNECTIONS as usize)?);

    for line in std::io::stdin().lines() {
        let line = line?;
        let [jobs, concurrency, driver, queues, size, delay] =
            line.split(' ').collect::<Vec<_>>()[..]
        else {
            return Err(format!("{line:?} is not six words").into());
        };
        let database = match driver {
            "sqlx" => &sqlx,
            "tokio-postgres" => &tokio_postgres,
            _ => return Err(format!("{driver} is no driver").into()),
        };
        let queue = LocalQueueConfig::default().with_size(size.parse()?);
        let options = WorkerOptions::default()
            .database(database)
            .concurrency(concurrency.parse()?)
            .local_queue(queue.with_queue_count(queues.parse()?))
            .complete_job_batch_delay(Duration::from_millis(delay.parse()?));
        println!(
            "{}",
            work_off(&near, options, jobs.parse()?, receiver).await?
        );
    }
    Ok(())
}

async fn work_off(
    near: &PgPool,
    options: WorkerOptions,
    jobs: usize,
    receiver: Duration,
) -> Result<f64> {
    let run = async |sql| sqlx::query(sql).fetch_optional(near).await;
    run("TRUNCATE graphile_worker._private_jobs CASCADE").await?;
    let (utils, spec) = (
        WorkerUtils::new(near.clone(), "graphile_worker"),
        JobSpec::default(),
    );
    utils.add_jobs(&vec![(Call {}, &spec); jobs]).await?;
    run("ANALYZE graphile_worker._private_jobs").await?;

    let progress = Arc::new(Progress {
        jobs,
        receiver,
        started: OnceLock::new(),
        handled: AtomicUsize::new(0),
        finished: Notify::new(),
    });
    let options = options
        .listen_os_shutdown_signals(false)
        .add_extension(progress.clone());
    let worker = Arc::new(options.define_job::<Call>().init().await?);
    let same = worker.clone();
    let working = tokio::spawn(async move { same.run().await });
    progress.finished.notified().await;
    while run("SELECT 1 FROM graphile_worker._private_jobs LIMIT 1")
        .await?
        .is_some()
    {}
    let seconds = progress
        .started
        .get()
        .ok_or("no job ran")?
        .elapsed()
        .as_secs_f64();
    worker.request_shutdown();
    working.await??;
    assert_eq!(
        progress.handled.load(Ordering::Relaxed),
        jobs,
        "each job runs once"
    );
    Ok(seconds)
}
