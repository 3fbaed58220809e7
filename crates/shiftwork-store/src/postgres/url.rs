//! Reads a `postgres://` URL, with the meanings that libpq gives to its parameters.

use std::error::Error as _;
use std::fmt::Write;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use tokio_postgres::Config;

use super::parameters::{Parameters, wrong};
use super::tls::Tls;
use crate::error::Result;

const PORT: u16 = 5432;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Where the usual builds of the server put its socket.
const SOCKET_FOLDER: &str = match cfg!(target_os = "linux") {
    true => "/var/run/postgresql",
    false if cfg!(unix) => "/tmp",
    false => "localhost",
};

/// How to reach one database.
#[derive(Clone)]
pub(crate) struct Postgres {
    /// What all its servers have in common.
    pub(super) config: Config,
    pub(super) servers: Vec<Server>,
    /// Where to look for a password, if `config` has none.
    pub(super) passfile: Option<PathBuf>,
    pub(super) tls: Tls,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Server {
    /// A name, an address, or the folder of a Unix socket.
    pub(super) host: String,
    /// Where `host` is, if it is not to be looked up.
    pub(super) address: Option<IpAddr>,
    pub(super) port: u16,
}

impl Postgres {
    pub(crate) fn new(url: &str) -> Result<Self> {
        Self::with(Parameters::read(url, |name| std::env::var(name).ok())?)
    }

    fn with(mut parameters: Parameters) -> Result<Self> {
        let servers = servers(&mut parameters)?;
        let tls = Tls::new(&mut parameters)?;
        let password = parameters.take_bytes("password");
        let passfile = (parameters.take("passfile").map(PathBuf::from))
            .or_else(|| Some(std::env::home_dir()?.join(".pgpass")));
        let fallback_name = parameters.take("fallback_application_name");

        let mut config = config(parameters)?;
        if let Some(password) = password {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name(fallback_name.as_deref().unwrap_or("shiftwork"));
        }
        if config.get_tcp_user_timeout().is_none() {
            config.tcp_user_timeout(Duration::from_secs(30));
        }
        if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
            config.keepalives_idle(Duration::from_secs(60));
        }
        Ok(Self {
            config,
            servers,
            passfile,
            tls,
        })
    }

    /// The limit for reaching one address and logging in there.
    pub(super) fn connect_timeout(&self) -> Duration {
        let set = self.config.get_connect_timeout();
        set.copied().unwrap_or(CONNECT_TIMEOUT)
    }
}

impl Server {
    pub(super) fn is_default_socket(&self) -> bool {
        self.host == SOCKET_FOLDER
    }
}

fn servers(parameters: &mut Parameters) -> Result<Vec<Server>> {
    let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|name| {
        let list = parameters.take(name);
        Vec::from_iter(list.iter().flat_map(|it| it.split(',')).map(str::to_owned))
    });
    let count = hosts.len().max(addresses.len()).max(1);
    if ![0, count].contains(&hosts.len()) || ![0, count].contains(&addresses.len()) {
        return Err(wrong("give as many of `hostaddr` as of `host`"));
    }
    // `a,b` with no ports leaves a list of empty ones.
    if ![0, 1, count].contains(&ports.len()) && ports.iter().any(|port| !port.is_empty()) {
        return Err(wrong("give one port, or one for each host"));
    }
    let given =
        |list: &[String], index: usize| list.get(index).filter(|it| !it.is_empty()).cloned();
    let server = |index| {
        let address = given(&addresses, index);
        let host = given(&hosts, index).or(address.clone());
        let port = given(&ports, if ports.len() == 1 { 0 } else { index });
        Ok(Server {
            host: host.unwrap_or(SOCKET_FOLDER.into()),
            address: (address.map(|it| it.parse()).transpose())
                .map_err(|_| wrong("invalid value for option `hostaddr`"))?,
            port: (port.map_or(Ok(PORT), |it| it.parse()))
                .map_err(|_| wrong("invalid value for option `port`"))?,
        })
    };
    (0..count).map(server).collect()
}

/// Has the driver read the parameters that are left, under its own names for them.
fn config(parameters: Parameters) -> Result<Config> {
    let mut for_driver = String::new();
    for (name, value) in parameters.rest() {
        let (name, value) = match (&*name, &*value) {
            // Text is always exchanged as UTF-8, and the rest ask for nothing that is lacking.
            (
                "client_encoding" | "krbsrvname" | "gsslib" | "gssdelegation" | "sslcompression",
                _,
            )
            | ("gssencmode", "disable" | "prefer")
            | ("sslcertmode", "allow")
            | ("replication", "0" | "false" | "no" | "off")
            | ("keepalives_count", "0") => continue,
            ("keepalives_count", count) => ("keepalives_retries", count),
            ("target_session_attrs", "primary") => ("target_session_attrs", "read-write"),
            ("target_session_attrs", "standby" | "prefer-standby" | "read-only") => {
                return Err(wrong(
                    "a standby takes no writes: set target_session_attrs=primary",
                ));
            }
            ("service", _) => {
                return Err(wrong(
                    "service files are not read: put its parameters in the URL",
                ));
            }
            ("sslpassword", _) => {
                return Err(wrong(
                    "sslkey cannot be encrypted: decrypt it, and leave out `sslpassword`",
                ));
            }
            // To ignore these would drop a check that was asked for.
            (
                "gssencmode" | "replication" | "require_auth" | "requirepeer" | "sslcertmode"
                | "sslcrl" | "sslcrldir",
                _,
            ) => {
                return Err(wrong(format!(
                    "`{name}` is not supported as it is set: leave it out"
                )));
            }
            other => other,
        };
        let value = value.replace('\\', "\\\\").replace('\'', "\\'");
        let _ = write!(for_driver, "{name}='{value}' ");
    }
    // The driver names the part at fault only in its error's source.
    (for_driver.parse())
        .map_err(|error: tokio_postgres::Error| wrong(error.source().unwrap_or(&error)))
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::{SslMode, TargetSessionAttrs};

    use super::*;

    fn read(url: &str, environment: &[(&str, &str)]) -> Result<Postgres> {
        let variable = |name: &str| Some(environment.iter().find(|it| it.0 == name)?.1.to_owned());
        Postgres::with(Parameters::read(url, variable)?)
    }

    fn servers(url: &str) -> String {
        let servers = read(url, &[]).unwrap().servers.into_iter();
        Vec::from_iter(servers.map(|it| format!("{} {}", it.host, it.port))).join(", ")
    }

    #[test]
    fn servers_are_named_in_any_of_libpqs_ways() {
        assert_eq!(
            servers("postgres://a,[::1]:5433,b:1/db"),
            "a 5432, ::1 5433, b 1"
        );
        assert_eq!(servers("postgres://a/db?port=1"), "a 1");
        assert_eq!(servers("postgres://a/db?host=/run/pg"), "/run/pg 5432");
        assert_eq!(servers("postgres://%2Frun%2Fpg/db"), "/run/pg 5432");
        assert_eq!(servers("postgres:///db?host=a,b&port=1"), "a 1, b 1");
        assert_eq!(
            servers("postgres:///db?host=a&port=1&host=b&port=2"),
            "a 1, b 2"
        );
        assert_eq!(servers("postgres://?hostaddr=127.0.0.1"), "127.0.0.1 5432");
        assert_eq!(servers("postgres:///db"), format!("{SOCKET_FOLDER} 5432"));
    }

    #[test]
    fn a_login_is_told_from_a_parameter_with_an_at_sign() {
        let login = |url| {
            let config = read(url, &[]).unwrap().config;
            (
                config.get_user().unwrap().to_owned(),
                config.get_password().unwrap().to_vec(),
            )
        };
        assert_eq!(
            login("postgres://ann:a/b?c=%FF@h/db"),
            ("ann".into(), b"a/b?c=\xFF".into())
        );
        assert_eq!(
            login("postgres://h/db?password=x&user=o'n@eil"),
            ("o'n@eil".into(), b"x".into())
        );
    }

    #[test]
    fn the_environment_gives_what_the_url_leaves_out() {
        let environment = [
            ("PGPASSWORD", "secret"),
            ("PGUSER", "bob"),
            ("PGPORT", "1"),
            ("PGSSLMODE", "require"),
        ];
        let database = read("postgres://ann@h/db", &environment).unwrap();
        assert_eq!(database.config.get_user(), Some("ann"));
        assert_eq!(database.config.get_password(), Some(&b"secret"[..]));
        assert_eq!(
            (database.servers[0].port, database.tls.mode),
            (1, SslMode::Require)
        );
    }

    #[test]
    fn libpqs_names_are_understood() {
        let url = "postgres://h/db?target_session_attrs=primary&gssencmode=disable&keepalives_count=3\
                   &client_encoding=UTF8&fallback_application_name=shop&sslcompression=0&sslsni=1\
                   &ssl_min_protocol_version=TLSv1.3&ssl=true";
        let Postgres { config, tls, .. } = read(url, &[]).unwrap();
        assert_eq!(
            config.get_target_session_attrs(),
            TargetSessionAttrs::ReadWrite
        );
        assert_eq!(config.get_keepalives_retries(), Some(3));
        assert_eq!(
            (config.get_application_name(), tls.mode),
            (Some("shop"), SslMode::Require)
        );
    }

    #[test]
    fn what_cannot_be_honoured_is_named() {
        for parameter in [
            "gssencmode=require",
            "sslcrl=revoked.pem",
            "require_auth=scram-sha-256",
            "target_session_attrs=standby",
            "ssl_max_protocol_version=TLSv1.1",
            "service=shop",
            "port=1,2",
            "sslmode=",
            "sslmod=require",
        ] {
            let error = read(&format!("postgres://ann:secret@h/db?{parameter}"), &[]);
            let error = error.err().unwrap().to_string();
            let name = parameter.split_once('=').unwrap().0;
            assert!(error.contains(name) && !error.contains("secret"), "{error}");
        }
    }
}
