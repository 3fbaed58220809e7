//! The URLs by which Dubbo names providers and registries.

use std::borrow::Cow;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::percent_decode_str;

/// `scheme://login@hosts/path?parameters`, of which only the hosts are needed.
///
/// It has no `Debug`, and its errors quote no more than they must, as it may hold a password.
pub(crate) struct Url {
    pub(crate) scheme: Option<String>,
    #[cfg_attr(not(any(feature = "zookeeper", feature = "nacos")), expect(dead_code))]
    pub(crate) login: Option<String>,
    pub(crate) hosts: String,
    pub(crate) path: Option<String>,
    pub(crate) parameters: HashMap<String, String>,
}

impl Url {
    /// Also reads a URL that is encoded as a whole, as in the name of a ZooKeeper node.
    pub(crate) fn parse(text: &str) -> Self {
        let text = match !text.contains("://") && text.contains("%3A%2F%2F") {
            true => Cow::Owned(decode(&text.trim().replace('+', " "))),
            false => Cow::Borrowed(text.trim()),
        };
        let (rest, query) = text.split_once('?').unwrap_or((&text, ""));
        let (scheme, rest) = match rest.split_once("://") {
            Some((scheme, rest)) => (Some(scheme.to_ascii_lowercase()), rest),
            None => (None, rest),
        };
        let (login, rest) = match rest.rsplit_once('@') {
            Some((login, rest)) => (Some(login.to_owned()), rest),
            None => (None, rest),
        };
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let path = Some(path.trim_matches('/')).filter(|path| !path.is_empty());
        // Dubbo takes values as they stand: it decodes only those that it has encoded itself.
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        Self {
            scheme,
            login,
            hosts: hosts.to_owned(),
            path: path.map(str::to_owned),
            parameters: (pairs.map(|(key, value)| (key.to_owned(), value.to_owned()))).collect(),
        }
    }

    /// A parameter that is not empty. Dubbo 2.6 writes a provider's defaults under `default.`.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        let get = |key: &str| self.parameters.get(key).filter(|value| !value.is_empty());
        (get(key).or_else(|| get(&format!("default.{key}")))).map(String::as_str)
    }

    pub(crate) fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>, String> {
        let parse = |value: &str| {
            (value.parse()).map_err(|_| format!("has {key}={value}, which is not a usable number"))
        };
        self.get(key).map(parse).transpose()
    }

    /// A parameter in milliseconds, where zero or less means that it is not set.
    pub(crate) fn millis(&self, key: &str) -> Result<Option<Duration>, String> {
        let millis = self.number::<i64>(key)?.filter(|&millis| millis > 0);
        Ok(millis.map(|millis| Duration::from_millis(millis.unsigned_abs())))
    }
}

pub(crate) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub(crate) fn is_host_and_port(address: &str) -> bool {
    let is_named = |(host, port): (&str, &str)| {
        !host.is_empty() && !host.contains([':', ' ', ',']) && port.parse::<u16>().is_ok()
    };
    address.parse::<SocketAddr>().is_ok() || address.rsplit_once(':').is_some_and(is_named)
}
