//! Sorts the driver's errors by what is to be done about them.

use std::error::Error as _;

use crate::error::{Error, ErrorKind};

/// The server's own words, without the detail, which may quote a row.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(from_server), _) => from_server.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

fn io_cause(error: &tokio_postgres::Error) -> Option<&std::io::Error> {
    error.source()?.downcast_ref()
}

/// Whether this connection is of no more use. After a failover it may lead to a read-only server.
pub(super) fn is_lost(error: &tokio_postgres::Error) -> bool {
    use tokio_postgres::error::Severity::{Fatal, Panic};
    match error.as_db_error() {
        Some(from_server) => {
            matches!(from_server.parsed_severity(), Some(Fatal | Panic))
                || matches!(
                    from_server.code().code().split_at_checked(2),
                    Some(("08", _) | ("25", "006"))
                )
        }
        None => error.is_closed() || io_cause(error).is_some(),
    }
}

/// Sorts a statement's error by its SQLSTATE, whose first two characters are its class.
pub(super) fn classify(error: &tokio_postgres::Error) -> Error {
    let kind = match error
        .code()
        .and_then(|state| state.code().split_at_checked(2))
    {
        Some(("40", _)) => return Error::conflict(describe(error)),
        Some(("53" | "57" | "58", _) | ("55", "P03")) => ErrorKind::Unavailable,
        Some(("23", _)) => ErrorKind::Constraint,
        Some(("42", "501") | ("3F", _)) => ErrorKind::Invalid,
        _ => ErrorKind::Bug,
    };
    Error::new(kind, describe(error))
}

/// Sorts an error in connecting. A wrong login, name or certificate will not mend itself.
pub(super) fn refusal(error: &tokio_postgres::Error) -> Error {
    let may_pass = match (error.code(), io_cause(error)) {
        (Some(state), _) => ["08", "53", "57"]
            .iter()
            .any(|class| state.code().starts_with(class)),
        (None, Some(cause)) => cause.kind() != std::io::ErrorKind::InvalidData,
        (None, None) => error.is_closed(),
    };
    let kind = match may_pass {
        true => ErrorKind::Unavailable,
        false => ErrorKind::Invalid,
    };
    let of_tls = io_cause(error).and_then(|cause| cause.get_ref()?.downcast_ref());
    match of_tls {
        Some(fault) => Error::new(kind, format!("{}; {}", describe(error), remedy(fault))),
        None => Error::new(kind, describe(error)),
    }
}

/// What to change, since rustls says only what it found.
fn remedy(fault: &rustls::Error) -> &'static str {
    use rustls::CertificateError::{
        Expired, ExpiredContext, NotValidForName, NotValidForNameContext, NotValidYet,
        NotValidYetContext, UnknownIssuer,
    };
    match fault {
        rustls::Error::InvalidCertificate(fault) => match fault {
            UnknownIssuer => "give sslrootcert a file with its authority's certificate, or its own",
            NotValidForName | NotValidForNameContext { .. } => {
                "the host must be in its subjectAltName, unless sslmode is verify-ca with a sslrootcert"
            }
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => {
                "renew it, or set this machine's clock"
            }
            _ => {
                "add the server's own certificate to the sslrootcert file, or issue it again as \
                 X.509 version 3, with a subjectAltName and CA:FALSE"
            }
        },
        _ => "the server must speak TLS 1.2 or 1.3, with an RSA, P-256, P-384 or Ed25519 key",
    }
}
