//! One line of the log, as text or as JSON.

use std::fmt::{self, Write};

use jiff::Timestamp;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level};

use crate::settings::LogFormat;

/// A longer message or field is cut. It leaves room for a backtrace.
const MAX_VALUE: usize = 16 << 10;

pub(super) struct Line {
    pub(super) level: Level,
    pub(super) message: String,
    pub(super) fields: Vec<(&'static str, Value)>,
}

impl Line {
    pub(super) fn new(level: Level, message: String) -> Self {
        Self {
            level,
            message,
            fields: Vec::new(),
        }
    }

    pub(super) fn of(event: &Event<'_>) -> Self {
        let mut line = Self::new(*event.metadata().level(), String::new());
        event.record(&mut line);
        line
    }

    /// With the present time, and its line end.
    pub(super) fn to(&self, format: LogFormat) -> String {
        let (now, level) = (Timestamp::now(), self.level.as_str());
        let mut out = match format {
            LogFormat::Text => format!("{now:.6} {level:>5} {}", printable(&self.message)),
            LogFormat::Json => format!(
                r#"{{"time":"{now:.6}","level":"{}","message":{}"#,
                level.to_lowercase(),
                Value::from(&*self.message)
            ),
        };
        for (name, value) in &self.fields {
            let _ = match format {
                LogFormat::Text => write!(out, " {name}={value}"),
                LogFormat::Json => write!(out, r#","{name}":{value}"#),
            };
        }
        out + if format == LogFormat::Json {
            "}\n"
        } else {
            "\n"
        }
    }
}

/// Further lines are indented, so that none can pass for an entry of its own.
fn printable(message: &str) -> String {
    let is_unprintable = |char: char| char.is_control() && char != '\n';
    message.replace(is_unprintable, " ").replace('\n', "\n  ")
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        let mut kept = value[..value.floor_char_boundary(MAX_VALUE)].to_owned();
        if kept.len() < value.len() {
            kept.push('…');
        }
        match field.name() {
            "message" => self.message = kept,
            name => self.fields.push((name, kept.into())),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.fields.push((field.name(), value.into()));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.fields.push((field.name(), value.into()));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.fields.push((field.name(), value.into()));
    }
}
