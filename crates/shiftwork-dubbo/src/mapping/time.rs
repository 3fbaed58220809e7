//! The `java.time` classes, between ISO 8601 and the stand-ins that Dubbo's Hessian writes for them.
//!
//! The stand-in for `LocalDate` is a `LocalDateHandle`, and so on. Years run from -9999 to 9999.

use jiff::civil::{self, Date, DateTime, Time};
use jiff::{SignedDuration, Span};

use crate::value::{Object, Value};

const HANDLES: &str = "com.alibaba.com.caucho.hessian.io.java8.";
const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
const LARGEST_OFFSET: i32 = 18 * 3600;

/// The simple name of the `java.time` class that this class stands in for.
pub(super) fn stands_for(class: &str) -> Option<&str> {
    class.strip_prefix(HANDLES)?.strip_suffix("Handle")
}

/// Whether [`parse`] knows the class with this simple name.
pub(super) fn is_known(name: &str) -> bool {
    const KNOWN: &str = "Duration Instant LocalDate LocalDateTime LocalTime MonthDay OffsetDateTime \
        OffsetTime Period Year YearMonth ZoneId ZoneOffset ZonedDateTime";
    KNOWN.split(' ').any(|known| known == name)
}

pub(super) fn print(name: &str, it: &Value) -> Option<String> {
    let int = |field: &str| it[field].as_i32();
    Some(match name {
        "Duration" => duration(it)?.to_string(),
        "Instant" => print_instant(duration(it)?)?,
        "LocalDate" => date(it)?.to_string(),
        "LocalDateTime" => date_time(it)?.to_string(),
        "LocalTime" => time(it)?.to_string(),
        "MonthDay" => format!("--{:02}-{:02}", int("month")?, int("day")?),
        "OffsetDateTime" => format!("{}{}", date_time(&it["dateTime"])?, offset(&it["offset"])?),
        "OffsetTime" => format!("{}{}", time(&it["localTime"])?, offset(&it["zoneOffset"])?),
        "Period" => format!("P{}Y{}M{}D", int("years")?, int("months")?, int("days")?),
        "Year" => int("year")?.to_string(),
        "YearMonth" => format!("{:04}-{:02}", int("year")?, int("month")?),
        "ZoneId" => it["zoneId"].as_str()?.to_owned(),
        "ZoneOffset" => offset(it)?,
        "ZonedDateTime" => {
            // Java's name for a zero offset is no zone's name elsewhere.
            let zone = it["zoneId"]
                .as_str()
                .map(|it| if it == "Z" { "+00:00" } else { it })?;
            format!("{}[{zone}]", print("OffsetDateTime", it)?)
        }
        _ => return None,
    })
}

pub(super) fn parse(name: &str, text: &str) -> Option<Object> {
    let handle = handle(name);
    Some(match name {
        "Duration" => seconds_handle(name, text.parse().ok()?)?,
        "Instant" => seconds_handle(name, parse_instant(text)?)?,
        "LocalDate" => {
            let date: Date = text.parse().ok()?;
            handle
                .with("year", date.year())
                .with("month", date.month())
                .with("day", date.day())
        }
        "LocalDateTime" => {
            let both: DateTime = text.parse().ok()?;
            (handle.with("date", parse("LocalDate", &both.date().to_string())?))
                .with("time", parse("LocalTime", &both.time().to_string())?)
        }
        "LocalTime" => {
            let time: Time = text.parse().ok()?;
            (handle
                .with("hour", time.hour())
                .with("minute", time.minute()))
            .with("second", time.second())
            .with("nano", time.subsec_nanosecond())
        }
        "MonthDay" => {
            let leap: Date = format!("2000-{}", text.strip_prefix("--")?).parse().ok()?;
            handle.with("month", leap.month()).with("day", leap.day())
        }
        "OffsetDateTime" | "ZonedDateTime" => {
            let (local, offset, zone) = split(text)?;
            let handle = (handle.with("dateTime", parse("LocalDateTime", local)?))
                .with("offset", parse("ZoneOffset", offset)?);
            match name {
                "ZonedDateTime" => handle.with("zoneId", zone.unwrap_or(offset)),
                _ => handle,
            }
        }
        "OffsetTime" => {
            let (local, offset, _) = split(text)?;
            (handle.with("localTime", parse("LocalTime", local)?))
                .with("zoneOffset", parse("ZoneOffset", offset)?)
        }
        "Period" => {
            let [years, months, days] = parse_period(text)?;
            handle
                .with("years", years)
                .with("months", months)
                .with("days", days)
        }
        "Year" => handle.with("year", text.parse::<i32>().ok()?),
        "YearMonth" => {
            let first: Date = format!("{text}-01").parse().ok()?;
            handle
                .with("year", first.year())
                .with("month", first.month())
        }
        "ZoneId" => handle.with("zoneId", Some(text).filter(|it| !it.is_empty())?),
        "ZoneOffset" => handle.with("seconds", parse_offset(text)?),
        _ => return None,
    })
}

/// A `Duration`, or an `Instant` as the time since 1970. Java keeps the nanoseconds positive.
pub(super) fn seconds_handle(name: &str, duration: SignedDuration) -> Option<Object> {
    let nanos = duration.as_nanos();
    let seconds = i64::try_from(nanos.div_euclid(1_000_000_000)).ok()?;
    let nanos = nanos.rem_euclid(1_000_000_000) as i32;
    Some(handle(name).with("seconds", seconds).with("nanos", nanos))
}

/// The inverse of [`seconds_handle`].
pub(super) fn duration(it: &Value) -> Option<SignedDuration> {
    let nanos = SignedDuration::from_nanos(it["nanos"].as_i64()?);
    SignedDuration::from_secs(it["seconds"].as_i64()?).checked_add(nanos)
}

/// By way of civil time, as jiff's instants end just short of the much-used 9999-12-31.
pub(super) fn print_instant(since_epoch: SignedDuration) -> Option<String> {
    Some(format!("{}Z", EPOCH.checked_add(since_epoch).ok()?))
}

pub(super) fn parse_instant(text: &str) -> Option<SignedDuration> {
    let (local, offset, _) = split(text)?;
    let offset = SignedDuration::from_secs(parse_offset(offset)?.into());
    Some(local.parse::<DateTime>().ok()?.duration_since(EPOCH) - offset)
}

fn handle(name: &str) -> Object {
    Object::new(&format!("{HANDLES}{name}Handle"))
}

fn small<T: TryFrom<i32>>(it: &Value, field: &str) -> Option<T> {
    it[field].as_i32()?.try_into().ok()
}

fn date(it: &Value) -> Option<Date> {
    Date::new(small(it, "year")?, small(it, "month")?, small(it, "day")?).ok()
}

fn time(it: &Value) -> Option<Time> {
    let (hour, minute) = (small(it, "hour")?, small(it, "minute")?);
    Time::new(hour, minute, small(it, "second")?, small(it, "nano")?).ok()
}

fn date_time(it: &Value) -> Option<DateTime> {
    Some(date(&it["date"])?.to_datetime(time(&it["time"])?))
}

fn offset(it: &Value) -> Option<String> {
    let seconds = it["seconds"].as_i32()?;
    let (sign, seconds) = (if seconds < 0 { '-' } else { '+' }, seconds.unsigned_abs());
    let text = format!("{sign}{:02}:{:02}", seconds / 3600, seconds / 60 % 60);
    Some(match seconds % 60 {
        0 => text,
        rest => format!("{text}:{rest:02}"),
    })
}

/// The local part, the offset and the zone of `2024-02-29T10:15:30+08:00[Asia/Shanghai]`.
fn split(text: &str) -> Option<(&str, &str, Option<&str>)> {
    let (text, zone) = match text.split_once('[') {
        Some((text, zone)) => (text, Some(zone.strip_suffix(']')?)),
        None => (text, None),
    };
    // The hyphens of a date come before the first colon.
    let start = text
        .rfind(['+', '-', 'Z'])
        .filter(|&at| text[..at].contains(':'))?;
    Some((&text[..start], &text[start..], zone))
}

/// In seconds.
fn parse_offset(text: &str) -> Option<i32> {
    if text == "Z" {
        return Some(0);
    }
    let size: Time = text.strip_prefix(['+', '-'])?.parse().ok()?;
    let seconds = size.duration_since(Time::midnight()).as_secs() as i32;
    (seconds <= LARGEST_OFFSET).then_some(if text.starts_with('-') {
        -seconds
    } else {
        seconds
    })
}

/// Years, months and days. Java signs each of them, and ISO 8601 signs the whole.
fn parse_period(text: &str) -> Option<[i32; 3]> {
    if let Ok(span) = text.parse::<Span>() {
        let dates = Span::new()
            .years(span.get_years())
            .months(span.get_months());
        let dates = dates.weeks(span.get_weeks()).days(span.get_days());
        let days = span.get_weeks() * 7 + span.get_days();
        return (dates == span.fieldwise()).then_some([
            span.get_years().into(),
            span.get_months(),
            days,
        ]);
    }
    let (mut rest, mut parts) = (text.strip_prefix('P').filter(|it| !it.is_empty())?, [0; 3]);
    for (unit, part) in ['Y', 'M', 'D'].into_iter().zip(&mut parts) {
        if let Some((number, after)) = rest.split_once(unit) {
            (*part, rest) = (number.parse().ok()?, after);
        }
    }
    rest.is_empty().then_some(parts)
}
