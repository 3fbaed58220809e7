//! An application's own send table, on MySQL.

use std::fmt;
use std::path::Path;

use mysql::{Opts, OptsBuilder, SslOpts};
use serde::Deserialize;

use super::Settings;
use super::error::BadValue;
use super::value::{Name, Secrets};

#[derive(Clone)]
pub(crate) struct SendTable {
    /// Stored with each message, to find its row again. It outlasts a change of address.
    pub(crate) name: String,
    pub(crate) table: TableName,
    pub(crate) account: Option<String>,
    /// With the password.
    pub(crate) server: Opts,
    /// Whether to do without TLS if the server has none.
    pub(crate) is_tls_optional: bool,
}

impl fmt::Debug for SendTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SendTable").field(&self.name).finish()
    }
}

/// A name that is safe between backticks.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct TableName(String);

impl Default for TableName {
    fn default() -> Self {
        Self("sms_send".into())
    }
}

impl TryFrom<String> for TableName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let allowed = |c: char| c.is_alphanumeric() || "_-$".contains(c);
        ((1..=64).contains(&text.chars().count()) && text.chars().all(allowed))
            .then_some(Self(text))
            .ok_or("a table's name is up to 64 letters, digits, _ - or $")
    }
}

/// As SQL writes it.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.0)
    }
}

/// An `[[intake]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct IntakeTable {
    database: Option<String>,
    database_env: Option<String>,
    #[serde(default)]
    table: TableName,
    account: Option<String>,
    name: Option<Name>,
}

impl IntakeTable {
    /// `None` if its URL is a secret that is unused.
    pub(super) fn resolve(
        self,
        earlier: &[Option<SendTable>],
        settings: &Settings,
        folder: &Path,
        secrets: Secrets,
    ) -> Result<Option<SendTable>, BadValue> {
        if let Some(name) = &self.account
            && settings.account(Some(name)).is_none()
        {
            return Err(BadValue::new(
                "account",
                format!("there is no account {name:?}"),
            ));
        }
        let key = match self.database_env {
            Some(_) => "database_env",
            None => "database",
        };
        let Some(url) = secrets.resolve("database", self.database, self.database_env)? else {
            return Ok(None);
        };
        let server = read_url(url.expose(), folder).map_err(|cause| BadValue::new(key, cause));
        let (server, is_tls_optional) = server?;
        let default = format!("{}.{}", server.get_db_name().unwrap_or(""), self.table.0);
        let name = self.name.map_or(default, |name| name.0);
        if earlier.iter().flatten().any(|other| other.name == name) {
            let cause = format!("another [[intake]] is called {name:?}: give this one a name");
            return Err(BadValue::new("name", cause));
        }
        Ok(Some(SendTable {
            name,
            table: self.table,
            account: self.account,
            server,
            is_tls_optional,
        }))
    }
}

/// The parameters are those of MySQL's own clients. No error quotes the URL, for its password.
fn read_url(url: &str, folder: &Path) -> Result<(Opts, bool), &'static str> {
    const FORM: &str = "give a URL like mysql://user:password@host:3306/database, \
        with any @ : / ? # or % in the password percent-encoded";
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let server = Opts::from_url(address).ok();
    let server = server.filter(|it| it.get_db_name().is_some_and(|name| !name.is_empty()));
    let server = server.filter(|_| !url.contains('#')).ok_or(FORM)?;

    let (mut mode, mut authority) = (None, None);
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=') {
            Some(("ssl-mode", value)) => mode = Some(value.to_ascii_uppercase()),
            Some(("ssl-ca", file)) => authority = Some(folder.join(file)),
            _ => return Err("the URL takes no parameters but ssl-mode and ssl-ca"),
        }
    }
    let unchecked = SslOpts::default().with_danger_accept_invalid_certs(true);
    let (tls, is_optional) = match (mode.as_deref(), authority) {
        (Some("DISABLED"), None) => (None, false),
        (Some("PREFERRED") | None, None) => (Some(unchecked), true),
        (Some("REQUIRED"), None) => (Some(unchecked), false),
        (Some("VERIFY_IDENTITY"), file) => {
            (Some(SslOpts::default().with_root_cert_path(file)), false)
        }
        (_, Some(_)) => return Err("ssl-ca needs ssl-mode=VERIFY_IDENTITY"),
        _ => return Err("ssl-mode is DISABLED, PREFERRED, REQUIRED or VERIFY_IDENTITY"),
    };
    Ok((
        OptsBuilder::from_opts(server).ssl_opts(tls).into(),
        is_optional,
    ))
}
