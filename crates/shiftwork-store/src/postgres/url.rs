//! Reads a `postgres://` URL.

use std::error::Error as _;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::Tls;
use crate::error::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Whether `location` names a PostgreSQL server, and not a file.
pub(crate) fn is_postgres_url(location: &str) -> bool {
    location.starts_with("postgres://") || location.starts_with("postgresql://")
}

/// How to reach one database.
#[derive(Clone)]
pub(crate) struct Postgres {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

impl Postgres {
    pub(crate) fn new(url: &str) -> Result<Self> {
        // The driver knows only some of libpq's TLS parameters, so all those are taken out first.
        let after_login = url.find('@').unwrap_or(0);
        let query_at = url[after_login..]
            .find('?')
            .map_or(url.len(), |at| after_login + at);
        let (base, query) = url.split_at(query_at);
        let mut tls = Tls::default();
        let mut others = Vec::new();
        for pair in query
            .trim_start_matches('?')
            .split('&')
            .filter(|pair| !pair.is_empty())
        {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            match key {
                "sslmode" => tls.mode = value,
                "sslrootcert" => tls.roots = value,
                "sslcert" => tls.certificate = value,
                "sslkey" => tls.key = value,
                _ => others.push(pair),
            }
        }
        let mut config: Config = format!("{base}?{}", others.join("&"))
            .parse()
            .map_err(malformed)?;
        let (mode, tls) = tls.build()?;
        config.ssl_mode(mode);
        if config.get_application_name().is_none() {
            config.application_name("shiftwork");
        }
        if config.get_tcp_user_timeout().is_none() {
            config.tcp_user_timeout(Duration::from_secs(30));
        }
        if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
            config.keepalives_idle(Duration::from_secs(60));
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        Ok(Self { config, tls })
    }

    /// The limit for logging in. The driver's own covers only reaching each host.
    pub(super) fn connect_timeout(&self) -> Duration {
        let for_each = self
            .config
            .get_connect_timeout()
            .copied()
            .unwrap_or(CONNECT_TIMEOUT);
        for_each.saturating_mul(self.config.get_hosts().len().max(1) as u32)
    }
}

/// The driver names the part at fault only in its error's source.
fn malformed(error: tokio_postgres::Error) -> Error {
    let fault = error.source().unwrap_or(&error);
    Error::invalid(format!("its URL is wrong: {fault}"))
}
