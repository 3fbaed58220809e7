//! Why a console did not start.

use std::net::SocketAddr;
use std::{error, fmt, io};

/// Why a console did not start.
#[derive(Debug)]
#[non_exhaustive]
pub enum StartError {
    /// Other machines could reach this address, and there is no key.
    NeedsKey(SocketAddr),
    /// A key is empty, or has a character that is not printable ASCII.
    BadKey,
    /// The address could not be resolved or bound, or a thread could not be started.
    Io(io::Error),
}

impl fmt::Display for StartError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NeedsKey(address) => write!(
                formatter,
                "other machines could reach {address}: set a key, or listen on 127.0.0.1"
            ),
            Self::BadKey => formatter.write_str("a key must be printable ASCII, and not empty"),
            Self::Io(error) => write!(formatter, "cannot listen: {error}"),
        }
    }
}

impl error::Error for StartError {}
