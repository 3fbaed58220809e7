//! The part of each day in which a priority may send.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

/// From `opens` until just before `closes` on the local clock, perhaps across midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hours {
    opens: Time,
    closes: Time,
}

impl Hours {
    /// The first moment from `now` on that lies within the hours.
    pub(crate) fn next_open(&self, now: Timestamp, zone: &TimeZone) -> Timestamp {
        let mut moment = now;
        loop {
            let clock = zone.to_datetime(moment).time();
            if self.contains(clock) {
                return moment;
            }
            let Ok(opening) = moment.checked_add(forward(clock, self.opens)) else {
                return Timestamp::MAX;
            };
            // If the clocks change before then, read them again at the change.
            let change = zone
                .following(moment)
                .next()
                .map(|change| change.timestamp());
            moment = change.map_or(opening, |change| change.min(opening));
        }
    }

    fn contains(&self, clock: Time) -> bool {
        self.opens == self.closes || forward(self.opens, clock) < forward(self.opens, self.closes)
    }
}

/// How far a clock runs from `from` until it next shows `to`.
fn forward(from: Time, to: Time) -> SignedDuration {
    let ahead = from.duration_until(to);
    if ahead.is_negative() {
        ahead + SignedDuration::from_hours(24)
    } else {
        ahead
    }
}

impl FromStr for Hours {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let clock = |time: &str| match time.trim() {
            "24:00" => Some(Time::midnight()),
            time => Time::strptime("%H:%M", time).ok(),
        };
        text.split_once(['-', '–', '~'])
            .filter(|(opens, closes)| opens.trim() != closes.trim())
            .and_then(|(opens, closes)| {
                Some(Self {
                    opens: clock(opens)?,
                    closes: clock(closes)?,
                })
            })
            .ok_or_else(|| format!("{text:?} is not two different times, like \"08:00-21:00\""))
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}-{}",
            self.opens.strftime("%H:%M"),
            self.closes.strftime("%H:%M")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hours_follow_the_local_clock_across_midnight_and_daylight_saving() {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        for (hours, now, opens) in [
            ("08:00-21:00", "2026-01-10T20:59+01", "2026-01-10T20:59+01"),
            ("08:00-21:00", "2026-01-10T21:00+01", "2026-01-11T08:00+01"),
            ("8:00 - 21:00", "2026-01-10T07:59+01", "2026-01-10T08:00+01"),
            ("22:00-06:00", "2026-01-10T03:00+01", "2026-01-10T03:00+01"),
            ("22:00-06:00", "2026-01-10T06:00+01", "2026-01-10T22:00+01"),
            ("00:00-24:00", "2026-01-10T23:59+01", "2026-01-10T23:59+01"),
            ("08:00-21:00", "2026-03-28T22:00+01", "2026-03-29T08:00+02"),
            ("08:00-21:00", "2026-10-24T22:00+02", "2026-10-25T08:00+01"),
            // The clocks jump into the hours, over all of them, and back to before them.
            ("02:30-05:00", "2026-03-29T01:00+01", "2026-03-29T03:00+02"),
            ("02:15-02:45", "2026-03-29T01:00+01", "2026-03-30T02:15+02"),
            ("02:30-05:00", "2026-10-25T02:10+01", "2026-10-25T02:30+01"),
        ] {
            let next = hours
                .parse::<Hours>()
                .unwrap()
                .next_open(now.parse().unwrap(), &berlin);
            assert_eq!(next, opens.parse().unwrap(), "{hours} at {now}");
        }
    }

    #[test]
    fn hours_need_two_different_times() {
        for text in ["8-21", "08:00", "08:00-25:00", "08:00-08:00"] {
            assert!(text.parse::<Hours>().is_err(), "{text}");
        }
    }
}
