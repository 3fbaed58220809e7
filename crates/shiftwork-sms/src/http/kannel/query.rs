//! A query string as Kannel reads it. Values are bytes, since `text` may be in any encoding.

use percent_encoding::percent_decode_str;

pub(super) struct Query(Vec<(Vec<u8>, Vec<u8>)>);

impl Query {
    pub(super) fn parse(query: &str) -> Self {
        let decode = |part: &str| percent_decode_str(&part.replace('+', " ")).collect();
        let pairs = query.split('&').map(|pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            (decode(name), decode(value))
        });
        Self(pairs.collect())
    }

    /// The first value with this name, even if it is empty.
    pub(super) fn bytes(&self, name: &str) -> Option<&[u8]> {
        let pair = self.0.iter().find(|pair| pair.0 == name.as_bytes());
        pair.map(|pair| &*pair.1)
    }

    /// The same, unless it is empty.
    pub(super) fn given(&self, name: &str) -> Option<&[u8]> {
        self.bytes(name).filter(|value| !value.is_empty())
    }
}
