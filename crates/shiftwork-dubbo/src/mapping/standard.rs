//! The JDK's value classes, between the objects on the wire and the text that Rust types know them by.

use jiff::SignedDuration;

use super::error::Misfit;
use super::{big_integer, time};
use crate::value::{Object, Value};

const BIG_DECIMAL: &str = "java.math.BigDecimal";
const UUID: &str = "java.util.UUID";
const DATE: &str = "java.util.Date";

/// What an object only wraps: the `Date` in a `java.sql.Timestamp`, or a boxed `Float`.
pub(super) fn unwrap(value: &Value) -> &Value {
    let class = value.as_object().map_or("", Object::class);
    match class
        .strip_prefix("com.alibaba.com.caucho.hessian.io.")
        .unwrap_or(class)
    {
        "java.sql.Timestamp" | "java.sql.Date" | "java.sql.Time" | "LocaleHandle" => {
            &value["value"]
        }
        "FloatHandle" | "ShortHandle" | "ByteHandle" => &value["_value"],
        _ => value,
    }
}

/// `None` if it is of none of these classes.
pub(super) fn print(value: &Value) -> Option<Result<String, Misfit>> {
    let (class, text) = match value {
        Value::Date(millis) => (
            DATE,
            time::print_instant(SignedDuration::from_millis(*millis)),
        ),
        Value::Object(object) => match object.class() {
            class @ (BIG_DECIMAL | UUID) => (
                class,
                value["value"]
                    .as_str()
                    .map(str::to_owned)
                    .or_else(|| uuid_from_bits(value)),
            ),
            class @ big_integer::CLASS => (class, big_integer::print(value)),
            class => {
                let name = time::stands_for(class).filter(|name| time::is_known(name))?;
                (name, time::print(name, value))
            }
        },
        _ => return None,
    };
    Some(text.ok_or_else(|| Misfit::new(format!("this {class} is malformed or out of range"))))
}

/// `None` if the class is none of these.
pub(super) fn parse(class: &str, text: &str) -> Option<Result<Value, Misfit>> {
    let as_it_is = |is_valid: bool| is_valid.then(|| Object::new(class).with("value", text).into());
    let value = match class {
        BIG_DECIMAL => as_it_is(is_decimal(text)),
        UUID => as_it_is(is_uuid(text)),
        big_integer::CLASS => big_integer::parse(text).map(Value::from),
        DATE => time::parse_instant(text).map(date),
        _ => {
            let name = class
                .strip_prefix("java.time.")
                .filter(|name| time::is_known(name))?;
            time::parse(name, text).map(Value::from)
        }
    };
    Some(value.ok_or_else(|| Misfit::new(format!("\"{text:.60}\" is not a {class}"))))
}

/// Rounds down to a millisecond, as Java does.
pub(super) fn date(since_epoch: SignedDuration) -> Value {
    let millis = since_epoch.as_nanos().div_euclid(1_000_000);
    Value::Date(millis.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

/// A `Date`, an `Instant` or a `Duration`, as the time since 1970 or as it is.
pub(super) fn duration(value: &Value) -> Option<SignedDuration> {
    match value {
        Value::Date(millis) => Some(SignedDuration::from_millis(*millis)),
        _ => match time::stands_for(value.as_object()?.class())? {
            "Instant" | "Duration" => time::duration(value),
            _ => None,
        },
    }
}

/// A Hessian that has no rule for `UUID` writes its fields.
fn uuid_from_bits(value: &Value) -> Option<String> {
    let (high, low) = (
        value["mostSigBits"].as_i64()?,
        value["leastSigBits"].as_i64()?,
    );
    let mut text = format!("{high:016x}{low:016x}");
    [20, 16, 12, 8]
        .into_iter()
        .for_each(|at| text.insert(at, '-'));
    Some(text)
}

fn is_uuid(text: &str) -> bool {
    let is_hex = |part: &str| part.bytes().all(|it| it.is_ascii_hexdigit());
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.split('-').all(is_hex)
}

/// Rust reads the same forms as Java, and also `inf` and `NaN`.
fn is_decimal(text: &str) -> bool {
    text.parse::<f64>().is_ok() && text.contains(|it: char| it.is_ascii_digit())
}
