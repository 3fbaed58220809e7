//! Sends hints to other processes, by `NOTIFY`, after the commits that cause them.
//!
//! A transaction that notifies holds one lock for the whole cluster until it has committed, so
//! writes that notified would commit one at a time. A hint may be lost: those who listen poll too.

use std::sync::Arc;
use std::time::Duration;

use shiftwork::{Queue, Task};

use super::url::Postgres;
use crate::connection::{Access, Connection, Database};
use crate::error::Result;
use crate::params;
use crate::tx::Tx;

/// Hints beyond so many are dropped. They wait only while the server is slow.
const MAX_WAITING: usize = 1024;
/// How long a process that ends just after a write waits for its hints to go out.
const FINISH_WITHIN: Duration = Duration::from_secs(1);

/// A thread with a connection of its own, which ends when this is dropped.
pub(crate) struct Notifier {
    channels: Queue<String>,
    ended: Option<Task<()>>,
}

impl Notifier {
    /// `writer` tells this store's hints from those of others.
    pub(crate) fn start(database: Arc<Postgres>, writer: i64) -> Self {
        let channels = Queue::bounded(MAX_WAITING);
        let (waiting, (end, ended)) = (channels.clone(), shiftwork::task::promise());
        let run = move || {
            let (mut connection, mut batch) = (None, Vec::new());
            while waiting.take_batch(&mut batch, MAX_WAITING).is_ok() {
                batch.sort_unstable();
                batch.dedup();
                let payloads: Vec<_> = batch.drain(..).map(|it| format!("{writer} {it}")).collect();
                connection = connection.or_else(|| database.connect(Access::Write).ok());
                if let Some(connection) = &mut connection {
                    // The writers report an outage.
                    let _ = notify(&mut **connection, &payloads);
                }
            }
            end.complete(());
        };
        let thread = std::thread::Builder::new().name("store-notifier".into());
        if let Err(error) = thread.spawn(run) {
            tracing::warn!("cannot notify, so other processes find new work by polling: {error}");
        }
        let ended = Some(ended);
        Self { channels, ended }
    }

    pub(crate) fn notify(&self, channel: &str) {
        let _ = self.channels.try_put(channel.to_owned());
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        self.channels.close();
        let _ = self.ended.take().map(|it| it.join_timeout(FINISH_WITHIN));
    }
}

fn notify(connection: &mut dyn Connection, payloads: &[String]) -> Result<()> {
    let mut tx = Tx::begin(connection, 0)?;
    // Waiting for a standby would hold that lock for as long.
    tx.send("SET LOCAL synchronous_commit = off", params![])?;
    let sql = "SELECT count(pg_notify('shiftwork', payload)) FROM unnest($1) payload";
    tx.send(sql, params![payloads])?;
    tx.commit()
}
