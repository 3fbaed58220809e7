//! The log. A thread of its own writes it to standard error, so that a full disk or a reader that
//! has gone or stalled costs lines, and never stops a thread that works.

mod limit;
mod line;
mod privacy;

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use shiftwork::Queue;
use shiftwork::task::{Promise, promise};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber, span};

use self::limit::Limit;
use self::line::Line;
pub(crate) use self::privacy::{masked, masked_numbers, redacted};
use crate::process::lock;
use crate::settings::{self, LogFormat};

/// The most lines that wait to be written.
const CAPACITY: usize = 1024;
/// How long a process that ends waits for its last lines to be written.
const FLUSH_WITHIN: Duration = Duration::from_secs(2);

static LOG: LazyLock<Log> = LazyLock::new(Log::new);

/// Starts the log of this process. Dropping the result flushes it.
pub(crate) fn start(level: Level) -> io::Result<FlushOnDrop> {
    let thread = thread::Builder::new().name("log".into());
    thread.spawn(|| LOG.write_to(io::stderr()))?;
    *lock(&LOG.level) = level;
    tracing::subscriber::set_global_default(&*LOG).map_err(io::Error::other)?;
    Ok(FlushOnDrop)
}

pub(crate) fn configure(settings: settings::Log) {
    (*lock(&LOG.level), *lock(&LOG.format)) = (settings.level(), settings.format);
    tracing::callsite::rebuild_interest_cache();
}

/// Logs `words` whatever level is set. As text they have no time or level.
pub(crate) fn line(level: Level, words: impl Display) {
    LOG.push(LOG.bare(level, words));
}

/// Waits, but not for long, until what has been logged is written.
pub(crate) fn flush() {
    LOG.flush_within(FLUSH_WITHIN);
}

pub(crate) fn dropped_lines() -> u64 {
    LOG.dropped.load(Ordering::Relaxed)
}

pub(crate) fn suppressed_lines() -> u64 {
    lock(&LOG.limit).suppressed
}

#[must_use]
pub(crate) struct FlushOnDrop;

impl Drop for FlushOnDrop {
    fn drop(&mut self) {
        flush();
    }
}

struct Log {
    queue: Queue<Command>,
    dropped: AtomicU64,
    level: Mutex<Level>,
    format: Mutex<LogFormat>,
    limit: Mutex<Limit>,
}

enum Command {
    Line(String),
    /// Completed when the lines before it have been dealt with.
    Flush(Promise<()>),
}

impl Log {
    fn new() -> Self {
        Self {
            queue: Queue::bounded(CAPACITY),
            dropped: AtomicU64::new(0),
            level: Mutex::new(Level::INFO),
            format: Mutex::default(),
            limit: Mutex::default(),
        }
    }

    fn format(&self) -> LogFormat {
        *lock(&self.format)
    }

    fn bare(&self, level: Level, words: impl Display) -> String {
        match self.format() {
            LogFormat::Text => format!("{words}\n"),
            LogFormat::Json => Line::new(level, words.to_string()).to(LogFormat::Json),
        }
    }

    fn push(&self, line: String) {
        if self.queue.try_put(Command::Line(line)).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Ends the limit's period, and says what it has left out.
    fn renew_limit(&self) {
        let notes = lock(&self.limit).renew();
        for note in notes {
            self.push(note.to(self.format()));
        }
    }

    fn flush_within(&self, wait: Duration) {
        self.renew_limit();
        let (flushed, task) = promise();
        if self
            .queue
            .put_timeout(Command::Flush(flushed), wait)
            .is_ok()
        {
            let _ = task.join_timeout(wait);
        }
    }

    fn write_to(&self, mut out: impl Write) {
        let (mut reported, mut renewed) = (0, Instant::now());
        loop {
            if renewed.elapsed() >= limit::PERIOD {
                renewed = Instant::now();
                self.renew_limit();
            }
            let entry = match self
                .queue
                .take_timeout(limit::PERIOD.saturating_sub(renewed.elapsed()))
            {
                Ok(entry) => entry,
                Err(_) if self.queue.is_closed() => return,
                Err(_) => continue,
            };
            let dropped = self.dropped.load(Ordering::Relaxed);
            if dropped > reported {
                let note = self.bare(
                    Level::WARN,
                    format_args!("log lines dropped: {}", dropped - reported),
                );
                if out.write_all(note.as_bytes()).is_ok() {
                    reported = dropped;
                }
            }
            match entry {
                Command::Line(line) => {
                    if out.write_all(line.as_bytes()).is_err() {
                        self.dropped.fetch_add(1, Ordering::Relaxed);
                    }
                }
                Command::Flush(flushed) => flushed.complete(()),
            }
        }
    }
}

/// It takes events only. Nothing here opens a span.
impl Subscriber for &'static Log {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        // What other crates log for their own debugging may quote a request.
        let is_ours = metadata.target().starts_with("shiftwork");
        let level = *metadata.level();
        metadata.is_event() && level <= *lock(&self.level) && (is_ours || level <= Level::INFO)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some((*lock(&self.level)).into())
    }

    fn event(&self, event: &Event<'_>) {
        let line = Line::of(event);
        // Whoever asks for `debug` wants every line.
        let is_limited = *lock(&self.level) < Level::DEBUG;
        if !is_limited || lock(&self.limit).admit(event.metadata(), &line) {
            self.push(line.to(self.format()));
        }
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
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
        (0..CAPACITY + 7).for_each(|_| log.push("line\n".into()));
        let kept = "line\n".repeat(CAPACITY);
        assert_eq!(written(&log), format!("log lines dropped: 7\n{kept}"));
    }
}
