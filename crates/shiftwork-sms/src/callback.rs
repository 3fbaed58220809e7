//! The URLs that a request may name for news of its message.
//!
//! Whoever names a URL has the service make requests from inside the operator's network. So a URL
//! is compared with those that the settings allow as the HTTP client will read it, not as text.

pub(crate) mod dlr_url;

use std::str::FromStr;

use axum::http::Uri;
use percent_encoding::percent_decode;

/// The most bytes in a URL that a request names.
pub(crate) const MAX_URL: usize = 2000;

/// Where a URL leads. Its query has no part in that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Location {
    is_https: bool,
    /// What comes before an `@`.
    login: Option<String>,
    /// In lower case.
    host: String,
    port: u16,
    /// Percent-decoded, without the empty one after a final slash.
    segments: Vec<Vec<u8>>,
}

impl Location {
    pub(crate) fn is_under(&self, prefix: &Self) -> bool {
        (self.is_https, &self.login, &self.host, self.port)
            == (prefix.is_https, &prefix.login, &prefix.host, prefix.port)
            && self.segments.starts_with(&prefix.segments)
    }

    pub(crate) fn host_and_port(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

impl FromStr for Location {
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Self, Self::Err> {
        const MALFORMED: &str = "this is not an http:// or https:// URL";
        let uri: Uri = url.parse().or(Err(MALFORMED))?;
        let (is_https, usual_port) = match uri.scheme_str() {
            Some("http") => (false, 80),
            Some("https") => (true, 443),
            _ => return Err(MALFORMED),
        };
        let authority = uri.authority().ok_or(MALFORMED)?;
        let (login, address) = match authority.as_str().rsplit_once('@') {
            Some((login, address)) => (Some(login.to_owned()), address),
            None => (None, authority.as_str()),
        };
        let host = Some(authority.host()).filter(|host| !host.is_empty());
        let host = host.ok_or(MALFORMED)?;
        let port = match address == host {
            true => usual_port,
            false => authority.port_u16().ok_or(MALFORMED)?,
        };
        if has_dot_segment(uri.path().as_bytes()) {
            return Err("its path holds `.` or `..`");
        }
        let segments = uri.path().split_terminator('/').skip(1);
        Ok(Self {
            is_https,
            login,
            host: host.to_ascii_lowercase(),
            port,
            segments: segments.map(|it| decode(it.as_bytes())).collect(),
        })
    }
}

/// Whether any server might read the path as leaving its folder. Some decode twice, some take a
/// backslash for a slash, and some drop what follows a semicolon.
fn has_dot_segment(path: &[u8]) -> bool {
    let path = decode(&decode(path));
    let segments = path.split(|byte| b"/\\".contains(byte));
    let mut names = segments.filter_map(|it| it.split(|&byte| byte == b';').next());
    names.any(|name| name == b"." || name == b"..")
}

fn decode(encoded: &[u8]) -> Vec<u8> {
    percent_decode(encoded).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_under(url: &str, prefix: &str) -> bool {
        let prefix = prefix.parse().unwrap();
        (url.parse::<Location>()).is_ok_and(|url| url.is_under(&prefix))
    }

    #[test]
    fn every_way_to_write_an_allowed_url_is_allowed() {
        for prefix in ["https://shop.example/sms", "https://Shop.example:443/sms/"] {
            for url in [
                "https://shop.example/sms",
                "https://shop.example/sms/",
                "https://shop.example/sms?next=../x",
                "HTTPS://SHOP.EXAMPLE:443/sms/7/a..b",
                "https://shop.example/%73ms/ACK%2F",
            ] {
                assert!(is_under(url, prefix), "{url} under {prefix}");
            }
        }
        assert!(is_under("http://[::1]:81?a", "http://[::1]:81/"));
        assert!(is_under(
            "http://a:b@shop.example/x",
            "http://a:b@shop.example"
        ));
    }

    #[test]
    fn a_url_that_only_looks_like_an_allowed_one_is_not() {
        for url in [
            "http://shop.example/sms",
            "http://shop.example:443/sms",
            "https://shop.example:8443/sms",
            "https://shop.example:99999/sms",
            "https://shop.example.other.example/sms",
            "https://shop.example@other.example/sms",
            "https://shop.example\\@other.example/sms",
            "https://other.example#@shop.example/sms",
            "https://other.example/https://shop.example/sms",
            "https://admin@shop.example/sms",
            "https://shop.example/",
            "https://shop.example/sms2",
            "https://shop.example/SMS",
            "https://shop.example//sms",
            "https://shop.example/sms%2Fx",
            "https://shop.example/sms/../admin",
            "https://shop.example/sms/%2e%2E/admin",
            "https://shop.example/sms/%252e%252e/admin",
            "https://shop.example/sms/..%2Fadmin",
            "https://shop.example/sms/..%5Cadmin",
            "https://shop.example/sms/..;/admin",
            "https://shop.example/sms/a\r\nHost: x",
            "//shop.example/sms",
            "/sms",
        ] {
            assert!(!is_under(url, "https://shop.example/sms"), "{url}");
        }
    }
}
