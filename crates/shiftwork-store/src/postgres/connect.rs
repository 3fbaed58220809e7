//! Makes a connection to the first of a database's servers that will do.
//!
//! The driver can try several servers too, but its time limit covers only reaching each. One that
//! accepts and then stays silent would keep it from the rest.

use std::net::IpAddr;
use std::time::Duration;

use tokio_postgres::config::{LoadBalanceHosts, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Connection, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::failure::refusal;
use super::passfile;
use super::url::{Postgres, Server};
use crate::error::{Error, Result};

type Stream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;
type Connected = (Client, Connection<Socket, Stream>);

/// Each look-up and each address has the database's `connect_timeout` to itself.
pub(super) async fn connect(database: &Postgres) -> Result<Connected> {
    let limit = database.connect_timeout();
    let mut failures = Vec::new();
    for server in in_order(database, Vec::from_iter(&database.servers)) {
        let addresses = within(limit, addresses(server)).await;
        let addresses = addresses.map_err(|error| failures.push(error));
        for address in in_order(database, addresses.unwrap_or_default()) {
            match within(limit, log_in(database, server, address)).await {
                Ok(connected) => return Ok(connected),
                Err(error) => failures.push(error),
            }
        }
    }
    // A wrong login tells more than that another server is down, and it will not mend itself.
    let telling = failures.into_iter().min_by_key(Error::is_unavailable);
    Err(telling.unwrap_or_else(|| Error::unavailable("its host has no address")))
}

fn in_order<T>(database: &Postgres, mut choices: Vec<T>) -> Vec<T> {
    if database.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
        fastrand::shuffle(&mut choices);
    }
    choices
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(limit, work).await;
    outcome.map_err(|_| Error::unavailable(format!("no answer within {limit:?}")))?
}

/// `None` stands for a Unix socket.
async fn addresses(server: &Server) -> Result<Vec<Option<IpAddr>>> {
    if server.address.is_some() || server.host.starts_with('/') {
        return Ok(vec![server.address]);
    }
    match tokio::net::lookup_host((&*server.host, server.port)).await {
        Ok(found) => Ok(found.map(|it| Some(it.ip())).collect()),
        Err(error) => Err(Error::unavailable(format!("cannot find its host: {error}"))),
    }
}

async fn log_in(
    database: &Postgres,
    server: &Server,
    address: Option<IpAddr>,
) -> Result<Connected> {
    let mut config = database.config.clone();
    config.host(&server.host).port(server.port);
    match address {
        Some(address) => config.hostaddr(address).ssl_mode(database.tls.mode),
        // A Unix socket never has TLS, whatever the mode.
        None => config.ssl_mode(SslMode::Disable),
    };
    if config.get_password().is_none()
        && let Some(password) = stored_password(database, server, &config)
    {
        config.password(password);
    }

    let tls = &database.tls.connector;
    let error = match config.connect(tls.clone()).await {
        Ok(connected) => return Ok(connected),
        Err(error) => error,
    };
    // A server may offer TLS, and yet have only a `hostnossl` line for this client. A certificate
    // that fails its check never comes this far.
    if config.get_ssl_mode() == SslMode::Prefer
        && error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
    {
        match config.ssl_mode(SslMode::Disable).connect(tls.clone()).await {
            Ok(connected) => return Ok(connected),
            Err(plain) if plain.code() != error.code() => return Err(refusal(&plain)),
            Err(_) => {}
        }
    }
    Err(refusal(&error))
}

/// The file is read for each connection, so that a password can be changed while the program runs.
fn stored_password(database: &Postgres, server: &Server, config: &Config) -> Option<String> {
    let own_name = std::env::var("USER").ok();
    let user = config
        .get_user()
        .or(own_name.as_deref())
        .unwrap_or_default();
    let (port, dbname) = (server.port.to_string(), config.get_dbname().unwrap_or(user));
    let host = if server.is_default_socket() {
        "localhost"
    } else {
        &server.host
    };
    passfile::password(database.passfile.as_ref()?, [host, &port, dbname, user])
}
