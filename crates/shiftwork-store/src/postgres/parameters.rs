//! libpq's connection parameters, gathered from a URL and the environment as libpq gathers them.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};

/// The variable that stands in for each parameter that a URL leaves out.
const VARIABLES: [(&str, &str); 20] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
];

/// Each value is bytes, since a password need not be UTF-8.
#[derive(Default)]
pub(super) struct Parameters(BTreeMap<String, Vec<u8>>);

impl Parameters {
    /// Reads `postgres://[user[:password]@][host[:port][,...]][/dbname][?name=value[&...]]`.
    pub(super) fn read(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut parameters = Self::default();
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        // A password may hold an unescaped `/` or `?`, and a parameter's value an `@`.
        let is_login = |login: &str| !login.split_once('?').is_some_and(|it| is_query(it.1));
        let (login, rest) = (rest.split_once('@'))
            .filter(|(login, _)| is_login(login))
            .unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, dbname) = rest.split_once('/').unwrap_or((rest, ""));
        let servers = servers.split(',').map(host_and_port);
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.collect::<Result<_>>()?;
        for (name, value) in [
            ("user", user),
            ("password", password),
            ("host", &hosts.join(",")),
            ("port", &ports.join(",")),
            ("dbname", dbname),
        ] {
            if !value.is_empty() {
                parameters
                    .0
                    .insert(name.into(), percent_decode_str(value).collect());
            }
        }
        parameters.read_query(query)?;
        for (name, in_environment) in VARIABLES {
            if let Some(value) = variable(in_environment).filter(|it| !it.is_empty()) {
                parameters.0.entry(name.into()).or_insert(value.into());
            }
        }
        // An empty value asks for the default, whatever the environment has. An empty mode is
        // more likely a variable that was not set, and is left to be refused.
        parameters
            .0
            .retain(|name, value| !value.is_empty() || name == "sslmode");
        Ok(parameters)
    }

    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        let value = self.take_bytes(name)?;
        Some(String::from_utf8_lossy(&value).into())
    }

    pub(super) fn take_bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        self.0.remove(name)
    }

    /// Those that nobody has taken.
    pub(super) fn rest(self) -> impl Iterator<Item = (String, String)> {
        (self.0.into_iter()).map(|(name, value)| (name, String::from_utf8_lossy(&value).into()))
    }

    fn read_query(&mut self, query: &str) -> Result<()> {
        let mut seen = BTreeSet::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = match pair.split_once('=') {
                // These older spellings must not lower a mode that is given too.
                Some(("ssl", "true") | ("requiressl", "1")) => {
                    self.0.entry("sslmode".into()).or_insert("require".into());
                    continue;
                }
                Some(("requiressl", "0")) => continue,
                Some(pair) => pair,
                None => return Err(wrong("each parameter needs a `=` and a value")),
            };
            let name = percent_decode_str(name).decode_utf8_lossy().into_owned();
            let is_list = matches!(&*name, "host" | "hostaddr" | "port");
            let adds_a_server = is_list && !seen.insert(name.clone());
            let stored = self.0.entry(name).or_default();
            match adds_a_server {
                true => stored.push(b','),
                false => stored.clear(),
            }
            stored.extend(percent_decode_str(value));
        }
        Ok(())
    }
}

/// The error for a URL with this `fault`, which must quote no value that may be part of a password.
pub(super) fn wrong(fault: impl std::fmt::Display) -> Error {
    Error::invalid(format!("its URL is wrong: {fault}"))
}

/// Whether `text`, which follows a `?`, ends inside the value of a known parameter.
fn is_query(text: &str) -> bool {
    let last = text.rsplit('&').next().unwrap_or(text);
    let name = last.split_once('=').map(|(name, _)| name);
    VARIABLES.iter().any(|known| Some(known.0) == name)
}

fn host_and_port(server: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = server.strip_prefix('[') else {
        return Ok(server.split_once(':').unwrap_or((server, "")));
    };
    (bracketed.split_once("]:"))
        .or_else(|| Some((bracketed.strip_suffix(']')?, "")))
        .ok_or_else(|| wrong("write an IPv6 host as [::1] or [::1]:5432"))
}
