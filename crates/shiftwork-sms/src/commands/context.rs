//! What every command is given, and how it can end.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde::Serialize;

use super::output::Output;
use crate::service::Service;
use crate::settings::{Secrets, Settings, SettingsError};

pub(super) struct Context {
    pub(super) config: Option<PathBuf>,
    pub(super) json: bool,
}

/// How a command ended, if its input was good.
pub(super) enum Exit {
    Done,
    /// Some messages did not go out, or it was too late for them.
    Incomplete,
}

impl Exit {
    pub(super) fn done_if(complete: bool) -> Self {
        if complete {
            Self::Done
        } else {
            Self::Incomplete
        }
    }
}

impl Context {
    pub(super) fn config(&self) -> &Path {
        self.config
            .as_deref()
            .unwrap_or(Path::new("shiftwork.toml"))
    }

    pub(super) fn settings(&self, secrets: Secrets) -> Result<Settings, SettingsError> {
        Settings::load(self.config(), secrets)
    }

    /// The settings for trying things out, which needs no file unless one was named.
    pub(super) fn settings_or_defaults(&self) -> Result<Settings, SettingsError> {
        match self.settings(Secrets::Unused) {
            Err(SettingsError::Missing(path)) if self.config.is_none() => {
                Settings::parse("", &path)
            }
            loaded => loaded,
        }
    }

    /// The service, for a command that only works on its database.
    pub(super) fn service(&self) -> Result<Service> {
        open(self.settings(Secrets::Unused)?)
    }

    /// Prints a command's result: `value` for `--json`, otherwise `words`.
    pub(super) fn result(&self, value: &impl Serialize, words: impl AsRef<str>) -> Result<()> {
        let mut output = Output::new();
        if self.json {
            output.line(serde_json::to_string(value)?)?;
        } else {
            output.line(words.as_ref().trim_end())?;
        }
        output.finish()
    }

    /// A command line that the user can paste, with the same settings as this one.
    pub(super) fn suggest(&self, arguments: &[&str]) -> String {
        let config = self
            .config
            .iter()
            .flat_map(|path| ["--config".into(), path.to_string_lossy()]);
        let words = arguments.iter().map(|word| Cow::from(*word)).chain(config);
        words.fold("shiftwork-sms".into(), |line, word| {
            line + " " + &quoted(&word)
        })
    }
}

pub(super) fn open(settings: Settings) -> Result<Service> {
    let database = settings.database.to_string();
    Service::open(settings).with_context(|| format!("cannot open the database ({database})"))
}

/// `word` as one word for a POSIX shell.
fn quoted(word: &str) -> Cow<'_, str> {
    if word
        .chars()
        .all(|c| c.is_alphanumeric() || "-_./".contains(c))
    {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}
