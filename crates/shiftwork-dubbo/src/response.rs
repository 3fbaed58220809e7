//! Reads a reply's body.

use shiftwork_call::BoxError;

use crate::error::{Error, Exception, Status};
use crate::hessian::{self, Decoder};
use crate::value::{Map, Value};

pub(crate) const HESSIAN: u8 = 2;
pub(crate) const OK: u8 = 20;
const FASTJSON2: u8 = 23;

/// What a method returned.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Response {
    /// The result, which is `Null` for a `void` method.
    pub value: Value,
    /// What the provider attached to it.
    pub attachments: Map,
}

/// The outer error is a body that cannot be read, the inner one a failure that the provider reports.
pub(crate) fn read(
    status: u8,
    serialization: u8,
    body: &[u8],
) -> Result<Result<Response, Error>, BoxError> {
    if status != OK {
        let message = failure_text(serialization, body)
            .unwrap_or_else(|| format!("(unreadable text in serialization {serialization})"));
        return Ok(Err(Error::Status {
            status: Status(status),
            message,
        }));
    }
    if serialization != HESSIAN {
        return Err(format!("it is in serialization {serialization}, not Hessian 2").into());
    }
    let mut decoder = Decoder::new(body);
    // 0 is an exception, 1 a value and 2 nothing. 3 to 5 are the same, followed by attachments.
    let Value::Int(kind @ 0..=5) = decoder.value()? else {
        return Err("it does not begin with a known kind of result".into());
    };
    let value = if kind % 3 == 2 {
        Value::Null
    } else {
        decoder.value()?
    };
    if kind % 3 == 0 {
        return Ok(Err(Error::Exception(Exception::new(value))));
    }
    let attachments = match if kind < 3 {
        Value::Null
    } else {
        decoder.value()?
    } {
        Value::Map(attachments) => attachments,
        Value::Null => Map::new(),
        _ => return Err("its attachments are not a map".into()),
    };
    Ok(Ok(Response { value, attachments }))
}

/// A provider reports failures in its own favourite serialization, whatever the request's was.
fn failure_text(serialization: u8, body: &[u8]) -> Option<String> {
    match serialization {
        HESSIAN => hessian::decode(body).ok()?.as_str().map(str::to_owned),
        FASTJSON2 => jsonb_text(body.get(4..)?),
        _ => None,
    }
}

/// A string in fastjson2's binary form, which Dubbo 3.2 prefers: Latin-1 or UTF-8, after its length.
fn jsonb_text(value: &[u8]) -> Option<String> {
    let (&tag, rest) = value.split_first()?;
    let length_bytes = match (tag, rest.first()) {
        (73..=120, _) => 0,
        (121 | 122, Some(0..=47)) => 1,
        (121 | 122, Some(48..=63)) => 2,
        (121 | 122, Some(64..=71)) => 3,
        (121 | 122, Some(72)) => 5,
        _ => return None,
    };
    let text = rest.get(length_bytes..)?;
    Some(match tag {
        122 => String::from_utf8_lossy(text).into_owned(),
        _ => text.iter().copied().map(char::from).collect(),
    })
}
