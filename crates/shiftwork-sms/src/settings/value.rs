//! Kinds of value that several tables share, each checked as it is read.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::error::BadValue;
use crate::time::parse_duration;

/// A password, a key, or a URL that holds one.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Secret(pub(super) String);

impl Secret {
    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Whether a command uses the passwords and keys.
///
/// One that only works on the database does not, so an operator can pause a campaign from a shell
/// that lacks the service's environment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Secrets {
    Needed,
    Unused,
}

impl Secrets {
    /// The secret that is given as `key` or named by `key_env`. It is `None` only if it is unused.
    pub(super) fn resolve(
        self,
        key: &str,
        given: Option<String>,
        variable: Option<String>,
    ) -> Result<Option<Secret>, BadValue> {
        let fault = |cause| Err(BadValue::new(&format!("{key}_env"), cause));
        match (given, variable) {
            (Some(secret), None) => Ok(Some(Secret(secret))),
            (None, None) => Err(BadValue::new(key, format!("give `{key}` or `{key}_env`"))),
            (Some(_), Some(_)) => fault(format!("give `{key}` or `{key}_env`, not both")),
            (None, Some(_)) if self == Self::Unused => Ok(None),
            (None, Some(variable)) => match std::env::var(&variable) {
                Ok(secret) if !secret.is_empty() => Ok(Some(Secret(secret))),
                _ => fault(format!("the environment variable {variable} is not set")),
            },
        }
    }
}

/// A string that holds a `T`.
pub(super) struct Text<T>(pub(super) T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?
            .parse()
            .map(Self)
            .map_err(D::Error::custom)
    }
}

/// A duration above zero.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Period(pub(super) Duration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match parse_duration(&text)? {
            Duration::ZERO => Err("the duration must be above zero".into()),
            duration => Ok(Self(duration)),
        }
    }
}

/// A duration that may be zero.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Delay(pub(super) Duration);

impl TryFrom<String> for Delay {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse_duration(&text).map(Self)
    }
}

/// A duration from zero to a minute.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Wait(pub(super) Duration);

impl TryFrom<String> for Wait {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match parse_duration(&text)? {
            wait if wait <= Duration::from_secs(60) => Ok(Self(wait)),
            _ => Err("the most is a minute".into()),
        }
    }
}

/// A whole number from 1 to `MAX`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "i64")]
pub(super) struct Count<const MAX: u32>(pub(super) u32);

impl<const MAX: u32> TryFrom<i64> for Count<MAX> {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        let count = u32::try_from(number)
            .ok()
            .filter(|count| (1..=MAX).contains(count));
        count
            .map(Self)
            .ok_or_else(|| format!("{number} is not between 1 and {MAX}"))
    }
}

/// A `host:port`. The host is looked up only when it is used.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Address(pub(super) String);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_host = |host: &str| !host.is_empty() && !host.contains(['/', ' ']);
        match text.rsplit_once(':') {
            Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok() => Ok(Self(text)),
            _ => Err(format!(
                "{text:?} is not a host and a port, like \"127.0.0.1:8080\""
            )),
        }
    }
}

/// The name of a gateway or an API key, which is stored with messages and appears in URLs.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Name(pub(super) String);

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let allowed = |c: char| c.is_alphanumeric() || "-_. ".contains(c);
        let fits = text.starts_with(char::is_alphanumeric) && text.chars().count() <= 64;
        (fits && text.chars().all(allowed))
            .then_some(Self(text))
            .ok_or("a name is a letter or digit, then up to 63 letters, digits, spaces, - _ or .")
    }
}
