//! Why a link is down, in an operator's words.

use std::io::ErrorKind;

use shiftwork_call::Cause;

use crate::dialect::LoginRefused;
use crate::settings::LinkSettings;

/// Why a link is down. It never holds the password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{words}")]
pub struct LinkError {
    words: String,
    login_refused: bool,
}

impl LinkError {
    /// Whether the gateway is there and said no, which waiting seldom mends.
    pub fn is_login_refused(&self) -> bool {
        self.login_refused
    }

    pub(super) fn new(cause: &Cause, settings: &LinkSettings) -> Self {
        let LinkSettings {
            address, protocol, ..
        } = settings;
        let words = match cause {
            Cause::Refused(error) if error.is::<LoginRefused>() => {
                format!("the gateway refused the login: {error}")
            }
            Cause::Refused(error) => format!("the gateway's answer to the login is wrong: {error}"),
            Cause::Io(error) if error.kind() == ErrorKind::ConnectionRefused => {
                format!("nothing is listening at {address} (connection refused)")
            }
            Cause::Io(error) => format!("the connection to {address} failed: {error}"),
            Cause::Protocol(error) => {
                format!("{address} sent something that is not {protocol}: {error}")
            }
            Cause::ConnectTimeout => format!(
                "{address} did not connect and answer the login in time; check the address, any firewall and the carrier's allow list"
            ),
            Cause::Silent => "the gateway stopped answering heartbeats".into(),
            Cause::PeerClosed => "the gateway closed the connection".into(),
            other => other.to_string(),
        };
        Self {
            words,
            login_refused: matches!(cause, Cause::Refused(_)),
        }
    }

    /// A fault or a decision on this side.
    pub(super) fn local(words: impl ToString) -> Self {
        Self {
            words: words.to_string(),
            login_refused: false,
        }
    }
}
