//! The log. A thread of its own writes it to standard error, so that a full disk or a reader that
//! has gone or stalled costs lines, and never stops a thread that works.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use shiftwork::Queue;
use shiftwork::task::{Promise, promise};
use tracing::Level;

/// The most lines that wait to be written.
const CAPACITY: usize = 1024;
/// Longer lines are cut. It leaves room for a backtrace.
const MAX_LINE: usize = 16 << 10;
/// How long a process that ends waits for its last lines to be written.
const FLUSH_WITHIN: Duration = Duration::from_secs(2);

static LOG: LazyLock<Log> = LazyLock::new(Log::new);

/// Starts the log of this process. Dropping the result flushes it.
pub(crate) fn start(level: Level) -> io::Result<FlushOnDrop> {
    let thread = thread::Builder::new().name("log".into());
    thread.spawn(|| LOG.write_to(io::stderr()))?;
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(|| &*LOG)
        .init();
    Ok(FlushOnDrop)
}

/// Logs `words` as they are, with no time or level.
pub(crate) fn line(words: impl Display) {
    LOG.push(format!("{words}\n").as_bytes());
}

/// Waits, but not for long, until what has been logged is written.
pub(crate) fn flush() {
    LOG.flush_within(FLUSH_WITHIN);
}

pub(crate) fn dropped_lines() -> u64 {
    LOG.dropped.load(Ordering::Relaxed)
}

#[must_use]
pub(crate) struct FlushOnDrop;

impl Drop for FlushOnDrop {
    fn drop(&mut self) {
        flush();
    }
}

struct Log {
    queue: Queue<Entry>,
    dropped: AtomicU64,
}

enum Entry {
    Line(String),
    /// Completed when the lines before it have been dealt with.
    Flush(Promise<()>),
}

impl Log {
    fn new() -> Self {
        Self {
            queue: Queue::bounded(CAPACITY),
            dropped: AtomicU64::new(0),
        }
    }

    fn push(&self, line: &[u8]) {
        let mut kept = String::from_utf8_lossy(&line[..line.len().min(MAX_LINE)]).into_owned();
        if line.len() > MAX_LINE {
            kept += "…\n";
        }
        if self.queue.try_put(Entry::Line(kept)).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn flush_within(&self, wait: Duration) {
        let (flushed, task) = promise();
        if self.queue.put_timeout(Entry::Flush(flushed), wait).is_ok() {
            let _ = task.join_timeout(wait);
        }
    }

    fn write_to(&self, mut out: impl Write) {
        let mut reported = 0;
        for entry in self.queue.iter() {
            let dropped = self.dropped.load(Ordering::Relaxed);
            if dropped > reported {
                let note = format!("log lines dropped: {}\n", dropped - reported);
                if out.write_all(note.as_bytes()).is_ok() {
                    reported = dropped;
                }
            }
            match entry {
                Entry::Line(line) => {
                    if out.write_all(line.as_bytes()).is_err() {
                        self.dropped.fetch_add(1, Ordering::Relaxed);
                    }
                }
                Entry::Flush(flushed) => flushed.complete(()),
            }
        }
    }
}

/// `tracing_subscriber` formats an event whole, and writes it in one call.
impl Write for &Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(log: &Log) -> String {
        let mut out = Vec::new();
        log.queue.close();
        log.write_to(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn lines_that_find_no_room_are_dropped_and_counted() {
        let log = Log::new();
        (0..CAPACITY + 7).for_each(|_| log.push(b"line\n"));
        let kept = "line\n".repeat(CAPACITY);
        assert_eq!(written(&log), format!("log lines dropped: 7\n{kept}"));
    }

    #[test]
    fn a_long_line_is_cut() {
        let log = Log::new();
        log.push(&vec![b'x'; 1 << 20]);
        assert_eq!(written(&log), "x".repeat(MAX_LINE) + "…\n");
    }
}
