//! Times and durations as people type and read them.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, civil};

/// A hundred years: as good as for ever, and safe to add to any clock.
const LONGEST: Duration = Duration::from_secs(36_500 * 24 * 60 * 60);

/// Reads an RFC 3339 time, or a local one such as `2026-12-25 09:00` or `2027/1/2 9:00`.
pub(crate) fn parse_moment(text: &str, zone: &TimeZone) -> Result<Timestamp, String> {
    let text = text.trim();
    let iso = as_iso(text);
    // PostgreSQL has no times for many of those years, so a view would fail on such a row.
    if iso.starts_with('-') {
        return Err(format!("{text:?} is before the year 0"));
    }
    if let Ok(moment) = iso.parse() {
        return Ok(moment);
    }
    let local: civil::DateTime = iso.parse().map_err(|_| {
        format!("{text:?} is not a time like \"2026-12-25 09:00\" or \"2026-12-25T09:00:00+08:00\"")
    })?;
    zone.to_ambiguous_timestamp(local)
        .unambiguous()
        .map_err(|_| {
            format!(
                "the clocks skip or repeat {text:?} in this time zone: add its offset, like +01:00"
            )
        })
}

/// Reads the moment before which a period ends. A date alone belongs to the period.
pub(crate) fn parse_end(text: &str, zone: &TimeZone) -> Result<Timestamp, String> {
    match civil::Date::strptime("%F", as_iso(text.trim())) {
        Ok(day) => Ok(end_of(day, zone).unwrap_or(Timestamp::MAX)),
        Err(_) => parse_moment(text, zone),
    }
}

/// Rewrites a time as spreadsheets show it and people type it. Only a date that starts with its
/// year is taken, since `1/2/2027` is January in one country and February in another.
fn as_iso(text: &str) -> String {
    let rewritten = || {
        let (year, rest) = text.split_once(['-', '/', '.', '年'])?;
        let (month, rest) = rest.split_once(['-', '/', '.', '月'])?;
        let (day, time) = rest.split_once([' ', 'T', '日']).unwrap_or((rest, ""));
        let time = match time.trim().replace('：', ":").split_once(':') {
            Some((hour, rest)) => format!("T{hour:0>2}:{rest}"),
            None if time.trim().is_empty() => String::new(),
            None => return None,
        };
        (year.len() == 4).then(|| format!("{year}-{month:0>2}-{day:0>2}{time}"))
    };
    rewritten().unwrap_or_else(|| text.into())
}

/// The first moment of `day`. `None` at the ends of the calendar.
pub(crate) fn start_of(day: civil::Date, zone: &TimeZone) -> Option<Timestamp> {
    Some(day.to_zoned_datetime(zone.clone()).ok()?.timestamp())
}

/// The first moment after `day`. `None` at the ends of the calendar.
pub(crate) fn end_of(day: civil::Date, zone: &TimeZone) -> Option<Timestamp> {
    start_of(day.tomorrow().ok()?, zone)
}

/// Reads a duration such as `500ms`, `2s`, `1h30m` or `180d`.
pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    text.parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .and_then(Duration::try_from)
        .ok()
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| format!("{text:?} is not a duration like 500ms, 30s, 1h30m or 180d"))
}

/// A moment as the clocks of `zone` show it, to the second.
pub(crate) fn local(moment: Timestamp, zone: &TimeZone) -> String {
    zone.to_datetime(moment).strftime("%F %T").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_time_is_read_in_the_zone_unless_the_clocks_change() {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let read = |text| parse_moment(text, &berlin).map(|moment| moment.to_string());
        assert_eq!(read("2026-12-25 09:00").unwrap(), "2026-12-25T08:00:00Z");
        assert_eq!(read("2026-12-25").unwrap(), "2026-12-24T23:00:00Z");
        assert_eq!(
            read("2026-12-25T09:00:00+08:00").unwrap(),
            "2026-12-25T01:00:00Z"
        );
        assert!(read("2026-03-29 02:30").unwrap_err().contains("offset"));
        assert!(read("2026-10-25 02:30").unwrap_err().contains("offset"));
        assert!(read("01/02/2026").is_err());
        assert!(read("0001-01-01T00:00:00Z").is_ok() && read("-005000-01-01T00:00:00Z").is_err());
    }

    #[test]
    fn a_time_is_read_as_a_spreadsheet_shows_it_if_its_year_comes_first() {
        let zone = TimeZone::posix("CST-8").unwrap();
        let read = |text| parse_moment(text, &zone).map(|moment| moment.to_string());
        for text in [
            "2027/1/2 10:00",
            "2027/01/02 10:00:00",
            "2027-1-2  10:00",
            "2027.1.2 10:00",
            "2027年1月2日 10：00",
            "2027/1/2 2:00Z",
            "2027-01-02T10",
            "20270102T100000.0+0800",
        ] {
            assert_eq!(read(text).unwrap(), "2027-01-02T02:00:00Z", "{text}");
        }
        for text in [
            "1/2/2027 10:00",
            "27/1/2",
            "2027/13/2",
            "2027/1/2 10:00 PM",
            "2027/1",
        ] {
            assert!(read(text).is_err(), "{text}");
        }
        assert_eq!(
            parse_end("2027/1/2", &zone).unwrap().to_string(),
            "2027-01-02T16:00:00Z"
        );
    }

    #[test]
    fn a_period_that_ends_on_a_date_includes_that_day() {
        let zone = TimeZone::posix("CST-8").unwrap();
        let read = |text| parse_end(text, &zone).unwrap().to_string();
        assert_eq!(read("2026-12-31"), "2026-12-31T16:00:00Z");
        assert_eq!(read("2026-12-31 00:00"), "2026-12-30T16:00:00Z");
    }

    #[test]
    fn a_duration_needs_a_unit_of_fixed_length() {
        assert_eq!(parse_duration("1h30m"), Ok(Duration::from_secs(5400)));
        assert_eq!(parse_duration("2d"), Ok(Duration::from_secs(172_800)));
        assert_eq!(parse_duration("0.5s"), Ok(Duration::from_millis(500)));
        for text in ["30", "-2s", "1 month", "999999d", ""] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
