//! The settings file, checked whole when it is read.
//!
//! Each TOML table has a private `…Table` type that mirrors it and resolves to the type that the
//! rest of the program uses, with defaults filled in and secrets fetched.

mod access;
mod account;
mod changes;
mod error;
mod gateway;
mod hours;
mod intake;
mod log;
mod priority;
mod retry;
#[cfg(test)]
mod tests;
mod trace;
mod value;
mod webhook;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs, io};

use jiff::tz::TimeZone;
use serde::Deserialize;

pub(crate) use access::{ApiKey, Scope};
pub(crate) use account::{Account, OptOutReach};
pub(crate) use changes::{Change, Changes};
pub(crate) use error::SettingsError;
pub(crate) use gateway::Gateway;
pub(crate) use hours::Hours;
pub(crate) use intake::{SendTable, TableName};
pub(crate) use log::{Log, LogFormat};
pub(crate) use priority::{Priority, PriorityRules, UnknownPolicy};
pub(crate) use retry::{RecipientLimit, Retry};
pub(crate) use trace::Trace;
pub(crate) use value::{Secret, Secrets};
pub(crate) use webhook::Webhook;

use crate::recipient::{Notation, Numbering, Region, Style};
use error::BadValue;
use value::{Address, Count, Period, Text, Wait};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) database: Database,
    pub(crate) listen: String,
    /// How long `serve` goes on after SIGTERM, for a proxy that watches `/readyz`.
    pub(crate) stop_delay: Duration,
    pub(crate) log: Log,
    pub(crate) queue_capacity: usize,
    pub(crate) retention: Duration,
    pub(crate) strict_keys: bool,
    pub(crate) timezone: TimeZone,
    pub(crate) numbering: Numbering,
    pub(crate) signature: String,
    pub(crate) opt_out_keywords: Vec<String>,
    pub(crate) opt_out_reach: OptOutReach,
    pub(crate) gateways: Vec<Gateway>,
    pub(crate) retry: Retry,
    pub(crate) recipient_limits: Vec<RecipientLimit>,
    pub(crate) api_keys: Vec<ApiKey>,
    pub(crate) accounts: BTreeMap<String, Account>,
    pub(crate) webhook: Option<Webhook>,
    /// The `[[intake]]` tables, but for those whose URL is a secret that is unused.
    pub(crate) send_tables: Vec<SendTable>,
    priorities: [PriorityRules; 3],
    document: changes::Document,
}

impl Settings {
    pub(crate) fn load(path: &Path, secrets: Secrets) -> Result<Self, SettingsError> {
        let text = fs::read_to_string(path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => SettingsError::Missing(path.into()),
            _ => SettingsError::Unreadable(path.into(), error),
        })?;
        Self::read(&text, path, secrets)
    }

    /// Reads `text` as if it were the file at `path`.
    pub(crate) fn parse(text: &str, path: &Path) -> Result<Self, SettingsError> {
        Self::read(text, path, Secrets::Needed)
    }

    fn read(text: &str, path: &Path, secrets: Secrets) -> Result<Self, SettingsError> {
        let malformed = |error: &toml::de::Error, cause| {
            SettingsError::at(path, text, error.span().map_or(0, |span| span.start), cause)
        };
        let document = toml::Deserializer::parse(text)
            .map_err(|error| malformed(&error, error.message().into()))?;
        let table: RootTable = serde_path_to_error::deserialize(document).map_err(|error| {
            let key = error.path().to_string();
            let key = key
                .rsplit('.')
                .next()
                .and_then(|key| key.split('[').next())
                .unwrap_or("");
            // The parser's words quote the value, which may be a password or a URL that holds one.
            let message = error.inner().message();
            let cause = match message.rsplit_once(", expected ") {
                Some((_, "a string")) => "this must be text in quotes".into(),
                Some((value, expected)) if value.contains("://") => {
                    format!("expected {expected}, and not a URL")
                }
                _ => message.to_owned(),
            };
            malformed(error.inner(), format!("{key}: {cause}"))
        })?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let document = text
            .parse()
            .map_err(|error| malformed(&error, error.message().into()))?;
        table
            .resolve(changes::Document(document), folder, secrets)
            .map_err(|fault| fault.locate(path, text))
    }

    pub(crate) fn require_gateway(&self) -> Result<(), SettingsError> {
        if self.gateways.is_empty() {
            Err(SettingsError::NoGateway)
        } else {
            Ok(())
        }
    }

    pub(crate) fn gateway(&self, name: &str) -> Option<&Gateway> {
        self.gateways.iter().find(|it| it.name == name)
    }

    pub(crate) fn priority(&self, priority: Priority) -> &PriorityRules {
        &self.priorities[priority as usize]
    }

    pub(crate) fn notation<'a>(&self, gateway: &'a Gateway) -> Notation<'a> {
        Notation {
            numbering: self.numbering,
            link: &gateway.link,
            is_national: gateway.national_numbers,
        }
    }

    /// The text as it goes out. A signature or footer that it already has is not added again.
    pub(crate) fn compose(
        &self,
        text: &str,
        priority: Priority,
        account: Option<&Account>,
    ) -> String {
        let own = account.and_then(|account| account.signature.as_ref());
        let signature = match own.unwrap_or(&self.signature) {
            signature if text.starts_with(signature) => "",
            signature => signature,
        };
        match &self.priority(priority).footer {
            Some(footer) if !text.ends_with(footer) => format!("{signature}{text}\n{footer}"),
            _ => format!("{signature}{text}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Database {
    Sqlite(PathBuf),
    Postgres(Secret),
}

impl Database {
    fn resolve(location: Secret, folder: &Path) -> Result<Self, BadValue> {
        match location.0.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(location)),
            None if !matches!(location.expose(), "" | ":memory:") => {
                Ok(Self::Sqlite(folder.join(location.0)))
            }
            _ => Err(BadValue::new(
                "database",
                "give a file's name or a postgres:// URL",
            )),
        }
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Postgres(_) => f.write_str("PostgreSQL"),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RootTable {
    database: Option<String>,
    database_env: Option<String>,
    listen: Option<Address>,
    stop_delay: Option<Wait>,
    log: Log,
    queue_capacity: Option<Count<10_000_000>>,
    retention: Option<Period>,
    strict_keys: bool,
    timezone: Option<String>,
    region: Option<Text<Region>>,
    numbers: Style,
    signature: String,
    opt_out_keywords: Vec<String>,
    opt_out_reach: OptOutReach,
    gateway: Vec<gateway::GatewayTable>,
    retry: retry::RetryTable,
    priority: HashMap<Priority, priority::PriorityTable>,
    recipient_limit: Vec<retry::RecipientLimitTable>,
    api_key: Vec<access::ApiKeyTable>,
    account: BTreeMap<String, account::AccountTable>,
    webhook: Option<webhook::WebhookTable>,
    intake: Vec<intake::IntakeTable>,
}

impl RootTable {
    fn resolve(
        mut self,
        document: changes::Document,
        folder: &Path,
        secrets: Secrets,
    ) -> Result<Settings, BadValue> {
        if self.database_env.is_none() {
            self.database.get_or_insert_with(|| "shiftwork.db".into());
        }
        let database = Secrets::Needed.resolve("database", self.database, self.database_env)?;
        let timezone = match &self.timezone {
            None => TimeZone::system(),
            Some(name) => TimeZone::get(name).map_err(|_| {
                BadValue::new(
                    "timezone",
                    format!("{name:?} is not a zone like \"Asia/Shanghai\""),
                )
            })?,
        };
        let opt_out_keywords: Vec<String> = self
            .opt_out_keywords
            .iter()
            .map(|keyword| keyword.trim().into())
            .collect();
        if opt_out_keywords.iter().any(String::is_empty) {
            return Err(BadValue::new("opt_out_keywords", "a keyword is empty"));
        }
        let numbering = Numbering {
            region: self.region.map(|region| region.0),
            style: self.numbers,
        };
        if numbering.style == Style::E164 && numbering.region.is_none() {
            let cause = "\"e164\" needs `region`, to know each number's country code";
            return Err(BadValue::new("numbers", cause));
        }
        let webhook = self
            .webhook
            .map(|table| table.resolve(false, secrets))
            .transpose();
        let mut settings = Settings {
            database: Database::resolve(database.unwrap_or_default(), folder)?,
            listen: self
                .listen
                .map_or_else(|| "127.0.0.1:8080".into(), |address| address.0),
            stop_delay: self
                .stop_delay
                .map_or(Duration::from_secs(5), |wait| wait.0),
            log: self.log,
            document,
            queue_capacity: self.queue_capacity.map_or(10_000, |count| count.0 as usize),
            retention: self
                .retention
                .map_or(Duration::from_hours(180 * 24), |period| period.0),
            strict_keys: self.strict_keys,
            timezone,
            numbering,
            signature: self.signature,
            opt_out_keywords,
            opt_out_reach: self.opt_out_reach,
            gateways: resolve_each("gateway", self.gateway, |table, earlier| {
                table.resolve(earlier, folder, secrets)
            })
            .and_then(|all| gateway::check_fallbacks(&all).map(|()| all))?,
            priorities: Priority::ALL.map(|priority| {
                let table = self.priority.remove(&priority).unwrap_or_default();
                table.resolve(priority, self.retry.unknown)
            }),
            retry: self.retry.into(),
            recipient_limits: self.recipient_limit.into_iter().map(Into::into).collect(),
            api_keys: resolve_each("api_key", self.api_key, |table, earlier| {
                table.resolve(earlier, |name| self.account.contains_key(name), secrets)
            })?,
            accounts: BTreeMap::new(),
            send_tables: Vec::new(),
            webhook: webhook.map_err(|fault| fault.within("webhook"))?,
        };
        let of_account = |fault: BadValue, name: &str| fault.within(name).within("account");
        for (name, table) in self.account {
            let account = table.resolve(&name, &settings, secrets);
            let account = account.map_err(|fault| of_account(fault, &name))?;
            settings.accounts.insert(name, account);
        }
        for (name, account) in &settings.accounts {
            (settings.check_senders(account)).map_err(|fault| of_account(fault, name))?;
        }
        let tables = resolve_each("intake", self.intake, |table, earlier| {
            table.resolve(earlier, &settings, folder, secrets)
        })?;
        settings.send_tables.extend(tables.into_iter().flatten());
        Ok(settings)
    }
}

/// Resolves the `[[name]]` tables in order, showing each the ones before it.
fn resolve_each<Table, T>(
    name: &str,
    tables: Vec<Table>,
    resolve: impl Fn(Table, &[T]) -> Result<T, BadValue>,
) -> Result<Vec<T>, BadValue> {
    let mut resolved = Vec::new();
    for (index, table) in tables.into_iter().enumerate() {
        resolved.push(resolve(table, &resolved).map_err(|fault| fault.within(index).within(name))?);
    }
    Ok(resolved)
}
