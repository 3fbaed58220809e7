//! Says where in the settings file a fault is.

use std::io;
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

#[derive(Debug, thiserror::Error)]
pub(crate) enum SettingsError {
    #[error(
        "there is no {}: write one with `shiftwork-sms init`, name another with --config, \
         or try `send` with --simulate",
        .0.display()
    )]
    Missing(PathBuf),
    #[error(
        "the settings have no [[gateway]]: `shiftwork-sms init` writes one to fill in, \
         and `send --simulate` tries things out without one"
    )]
    NoGateway,
    #[error("cannot read {}", .0.display())]
    Unreadable(PathBuf, #[source] io::Error),
    #[error("{}, line {line}: {cause}", path.display())]
    Invalid {
        path: PathBuf,
        line: usize,
        cause: String,
    },
}

impl SettingsError {
    /// The line itself is not quoted, as it may hold a password.
    pub(super) fn at(path: &Path, text: &str, offset: usize, cause: String) -> Self {
        let line = 1 + text
            .bytes()
            .take(offset)
            .filter(|&byte| byte == b'\n')
            .count();
        Self::Invalid {
            path: path.into(),
            line,
            cause,
        }
    }
}

/// A value that is well formed, but wrong beside the others.
#[derive(Debug)]
pub(super) struct BadValue {
    /// Table names, places in a list of tables and last the key, as in `gateway`, `0`, `name`.
    steps: Vec<String>,
    cause: String,
}

impl BadValue {
    pub(super) fn new(key: &str, cause: impl Into<String>) -> Self {
        Self {
            steps: key.split('.').map(Into::into).collect(),
            cause: cause.into(),
        }
    }

    pub(super) fn within(mut self, step: impl ToString) -> Self {
        self.steps.insert(0, step.to_string());
        self
    }

    /// Finds the line of the key, or of its table if the key is what is missing.
    pub(super) fn locate(self, path: &Path, text: &str) -> SettingsError {
        let root = DeValue::Table(DeTable::parse_recoverable(text).0.into_inner());
        let (mut value, mut offset) = (&root, 0);
        for step in &self.steps {
            let inner = match step.parse::<usize>() {
                Ok(index) => value.get(index),
                Err(_) => value.get(step),
            };
            let Some(inner) = inner else { break };
            (value, offset) = (inner.get_ref(), inner.span().start);
        }
        let key = self.steps.last().map_or("", String::as_str);
        SettingsError::at(path, text, offset, format!("{key}: {}", self.cause))
    }
}
