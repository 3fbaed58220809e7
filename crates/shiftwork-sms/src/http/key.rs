//! The `Idempotency-Key` header.
//!
//! Its specification writes the key as a quoted string of RFC 8941, and most clients leave it bare.
//! Both forms are one key, which is stored bare. Stored keys may have their quotes all the same, as
//! version 0.1 took the header as it came.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::refusal::Refusal;
use crate::message::Draft;

const HEADER: &str = "Idempotency-Key";

/// The header's key, if the request has one.
pub(super) struct HeaderKey(Option<Spellings>);

struct Spellings {
    bare: String,
    /// The form that was sent, and then the other.
    both: [String; 2],
}

impl<S: Send + Sync> FromRequestParts<S> for HeaderKey {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let sent = request
            .headers
            .get(HEADER)
            .map(|value| str::from_utf8(value.as_bytes()));
        let bad = |_| Refusal::of_field(StatusCode::BAD_REQUEST, HEADER, "it is not UTF-8");
        let sent = sent.transpose().map_err(bad)?.filter(|key| !key.is_empty());
        Ok(Self(sent.map(|sent| {
            let (bare, other) = match unquote(sent) {
                Some(bare) => (bare.clone(), bare),
                None => (sent.to_owned(), quote(sent)),
            };
            Spellings {
                bare,
                both: [sent.to_owned(), other],
            }
        })))
    }
}

impl HeaderKey {
    /// Gives the key to a request's only message, which may name the same one itself.
    pub(super) fn apply(&self, draft: &mut Draft) -> Result<(), Refusal> {
        let Some(key) = &self.0 else { return Ok(()) };
        if draft
            .key
            .as_ref()
            .is_some_and(|own| !key.both.contains(own))
        {
            let cause = format!("it differs from the {HEADER} header");
            return Err(Refusal::invalid("key", cause));
        }
        draft.key.get_or_insert_with(|| key.bare.clone());
        draft.key_spellings = key.both.to_vec();
        Ok(())
    }

    /// Gives the key, a slash and its `place` to a message of a batch that has no key of its own.
    pub(super) fn apply_in_batch(&self, draft: &mut Draft, place: usize) {
        if let Some(key) = self.0.as_ref().filter(|_| draft.key.is_none()) {
            let placed = |key: &String| format!("{key}/{place}");
            draft.key = Some(placed(&key.bare));
            draft.key_spellings = key.both.iter().map(placed).collect();
        }
    }
}

fn quote(bare: &str) -> String {
    format!("\"{}\"", bare.replace('\\', r"\\").replace('"', r#"\""#))
}

/// What is inside a quoted string, unless `sent` is none or that is blank.
fn unquote(sent: &str) -> Option<String> {
    let mut inside = sent.strip_prefix('"')?.strip_suffix('"')?.chars();
    let mut bare = String::new();
    while let Some(character) = inside.next() {
        bare.push(match character {
            '\\' => inside.next().filter(|it| matches!(it, '\\' | '"'))?,
            '"' => return None,
            plain => plain,
        });
    }
    Some(bare).filter(|bare| !bare.trim().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_quoted_string_loses_its_quotes() {
        for bare in ["order-7", r#"a"b\c"#, "订单 7"] {
            assert_eq!(unquote(&quote(bare)).as_deref(), Some(bare));
        }
        for sent in ["plain", "\"", "\"\"", r#""a"b""#, r#""a\b""#, r#""a\""#] {
            assert_eq!(unquote(sent), None, "{sent}");
        }
    }
}
