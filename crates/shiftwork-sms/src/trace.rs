//! The protocol traces of gateways. A thread of their own puts frames into words and writes them,
//! so a slow disk costs frames of the trace, and never holds up a link.

mod file;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use shiftwork::task::promise;
use shiftwork::{Queue, Task};
use shiftwork_carrier::LinkSettings;
use shiftwork_carrier::trace::{self, Frame};

use crate::process::lock;
use crate::settings::{Database, Gateway, Settings, Trace};

/// The most frames that wait to be written.
const CAPACITY: usize = 4096;
/// How long a process that ends waits for those.
const FLUSH_WITHIN: Duration = Duration::from_secs(2);

pub(crate) struct Traces {
    by_gateway: Mutex<HashMap<String, Arc<Destination>>>,
    waiting: Queue<TracedFrame>,
}

struct Destination {
    trace: Trace,
    /// Frames that are missing from it since the last that was written.
    lost: AtomicU64,
}

/// One of a gateway's connections.
struct Source {
    gateway: String,
    connection: usize,
    link: LinkSettings,
}

struct TracedFrame {
    source: Arc<Source>,
    target: Arc<Destination>,
    at: Timestamp,
    is_sent: bool,
    is_receiver: bool,
    bytes: Vec<u8>,
}

/// Writes the traces until it is dropped.
pub(crate) struct Writer {
    waiting: Queue<TracedFrame>,
    ended: Option<Task<()>>,
}

impl Default for Traces {
    fn default() -> Self {
        Self {
            by_gateway: Mutex::default(),
            waiting: Queue::bounded(CAPACITY),
        }
    }
}

impl Traces {
    /// Makes sure that the files which `settings` name can be written.
    pub(crate) fn check(settings: &Settings) -> anyhow::Result<()> {
        for Gateway { name, trace, .. } in &settings.gateways {
            if let Some(Trace { path, .. }) = trace {
                let cannot = || format!("gateway {name:?} cannot be traced to {}", path.display());
                // Merely to open and close one of SQLite's files would release its locks.
                if let Database::Sqlite(database) = &settings.database
                    && file::belongs_to(path, database)
                {
                    anyhow::bail!("{}: that name is the database's", cannot());
                }
                file::prepare(path).with_context(cannot)?;
            }
        }
        Ok(())
    }

    /// Turns each gateway's trace on or off.
    pub(crate) fn configure(&self, settings: &Settings) {
        let targets = settings.gateways.iter().filter_map(|gateway| {
            let (trace, lost) = (gateway.trace.clone()?, AtomicU64::new(0));
            Some((gateway.name.clone(), Arc::new(Destination { trace, lost })))
        });
        *lock(&self.by_gateway) = targets.collect();
    }

    /// Takes the frames of a gateway's connection, whenever that gateway is traced.
    pub(crate) fn recorder(
        self: &Arc<Self>,
        gateway: &Gateway,
        connection: usize,
    ) -> impl Fn(Frame<'_>) + use<> {
        let traces = self.clone();
        let source = Arc::new(Source {
            gateway: gateway.name.clone(),
            connection,
            link: gateway.link.clone(),
        });
        move |frame| {
            let Some(target) = lock(&traces.by_gateway).get(&source.gateway).cloned() else {
                return;
            };
            let entry = TracedFrame {
                source: source.clone(),
                target: target.clone(),
                at: Timestamp::now(),
                is_sent: frame.is_sent,
                is_receiver: frame.is_receiver,
                bytes: frame.bytes.into(),
            };
            if traces.waiting.try_put(entry).is_err() {
                target.lost.fetch_add(1, Ordering::Relaxed);
            }
        }
    }

    pub(crate) fn start_writer(&self) -> std::io::Result<Writer> {
        let (waiting, (end, ended)) = (self.waiting.clone(), promise());
        std::thread::Builder::new()
            .name("trace".into())
            .spawn(move || {
                waiting.iter().for_each(TracedFrame::write);
                end.complete(());
            })?;
        Ok(Writer {
            waiting: self.waiting.clone(),
            ended: Some(ended),
        })
    }
}

impl TracedFrame {
    fn write(self) {
        let (source, target, gateway) = (&self.source, &self.target, &self.source.gateway);
        let frame = trace::describe(&self.bytes, &source.link, target.trace.reveal);
        let lost = target.lost.swap(0, Ordering::Relaxed);
        let gap = (lost > 0).then(|| format!("# {lost} frames of {gateway} are missing\n"));
        let text = format!(
            "{}{:.6} {gateway}/{}{} {} {}\n  {}\n",
            gap.unwrap_or_default(),
            self.at,
            source.connection + 1,
            if self.is_receiver { "r" } else { "" },
            if self.is_sent { "sent" } else { "received" },
            frame.fields,
            frame.hex
        );
        if let Err(error) = file::append(&target.trace, &text) {
            target.lost.fetch_add(lost + 1, Ordering::Relaxed);
            tracing::warn!(gateway, "cannot write the trace: {error}");
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.waiting.close();
        drop(self.ended.take().map(|it| it.join_timeout(FLUSH_WITHIN)));
    }
}
