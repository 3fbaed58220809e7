//! Times by the calendar. croner reads the expression and finds its times, and jiff knows the zones.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use croner::JobType;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::calendar::Calendar;
use super::handle::{Alarm, TimerHandle};
use super::schedule::Plan;
use crate::executor::Rejected;

const FIELDS: [(&str, &str); 6] = [
    ("second", "0 to 59"),
    ("minute", "0 to 59"),
    ("hour", "0 to 23"),
    ("day of the month", "1 to 31"),
    ("month", "1 to 12, or JAN to DEC"),
    ("day of the week", "0 to 7, or SUN to SAT"),
];
const LONGEST_EXPRESSION: usize = 1024;
/// As in Vixie cron, a clock that goes back by more than this was wrong, and its runs do not count.
const LARGEST_ADJUSTMENT: Duration = Duration::from_secs(3 * 3600);

/// Times by the calendar of a time zone, for [`TimerHandle::cron`] (feature `cron`).
///
/// ```
/// use shiftwork::timer::{Cron, Timer};
///
/// let timer = Timer::new();
/// timer.cron(Cron::new("0 2 * * *", "Asia/Shanghai")?, || println!("nightly backup"))?;
///
/// let error = Cron::new("0 25 * * *", "UTC").unwrap_err();
/// assert!(error.to_string().contains("hour"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Cron(Arc<Parsed>);

struct Parsed {
    expression: String,
    pattern: croner::Cron,
    zone: TimeZone,
}

/// Why a [`Cron`] could not be made. Its message names the field or the zone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CronError(String);

impl Cron {
    /// `expression` has five fields, for the minute, hour, day of the month, month and day of the
    /// week, or six with the second first. It may also be a name such as `@daily`. `zone` is an IANA
    /// name, such as `Europe/Berlin` or `UTC`.
    ///
    /// When the zone skips an hour, a job whose time of day is spelled out runs as that gap ends, and
    /// when it repeats one, the first time round. One with `*` or `/` in its time of day runs whenever
    /// the clock shows a time that matches.
    pub fn new(expression: &str, zone: &str) -> Result<Self, CronError> {
        let pattern = parse(expression).map_err(CronError)?;
        let unknown = |_| CronError(format!("unknown time zone {zone:?}: give an IANA name"));
        let cron = Self(Arc::new(Parsed {
            expression: expression.trim().to_owned(),
            pattern,
            zone: TimeZone::get(zone.trim()).map_err(unknown)?,
        }));
        match cron.next_after(SystemTime::UNIX_EPOCH) {
            Some(_) => Ok(cron),
            None => Err(CronError(format!(
                "the cron expression {expression:?} never comes true: \
                 its day of the month is in none of its months"
            ))),
        }
    }

    /// The first of its times that is later than `time`. There is none after the year 5000.
    pub fn next_after(&self, time: SystemTime) -> Option<SystemTime> {
        let time = Timestamp::try_from(time).ok()?;
        let whole = time.as_second() - i64::from(time.subsec_nanosecond() < 0);
        let time = (Timestamp::from_second(whole).ok()?).to_zoned_datetime(self.0.zone.clone());
        let next = self.0.pattern.find_next_occurrence(&time, false).ok()?;
        next.timestamp().try_into().ok()
    }
}

impl Calendar for Cron {
    fn next_run(&self, now: SystemTime, last_run: Option<SystemTime>) -> Option<SystemTime> {
        // The last run lies ahead if the clock has been set back.
        let is_recent = |last: &SystemTime| {
            (last.duration_since(now)).is_ok_and(|ahead| ahead <= LARGEST_ADJUSTMENT)
        };
        let next = self.next_after(now)?;
        match last_run.filter(is_recent) {
            Some(last) if next == last => self.next_after(last),
            Some(last) if self.0.pattern.determine_job_type() == JobType::FixedTime => {
                self.next_after(last)
            }
            _ => Some(next),
        }
    }
}

fn parse(expression: &str) -> Result<croner::Cron, String> {
    if expression.len() > LONGEST_EXPRESSION {
        return Err(format!(
            "a cron expression may have at most {LONGEST_EXPRESSION} bytes"
        ));
    }
    let parser = CronParser::builder()
        .sloppy_ranges(true)
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build();
    let fields: Vec<_> = expression.split_whitespace().collect();
    match fields[..] {
        [name] if name.starts_with('@') => {
            let unknown = |_| format!("{name:?} is no cron name, such as @hourly or @daily");
            return parser.parse(name).map_err(unknown);
        }
        _ if (5..=6).contains(&fields.len()) => {}
        _ => {
            return Err(format!(
                "the cron expression {expression:?} needs 5 fields, or 6 with seconds, and has {}",
                fields.len()
            ));
        }
    }
    // croner's errors do not name the field, so each is first tried among wildcards.
    for (index, field) in (FIELDS.len() - fields.len()..).zip(&fields) {
        let mut alone = ["*"; FIELDS.len()];
        alone[index] = field;
        if let Err(error) = parser.parse(&alone.join(" ")) {
            let (name, values) = FIELDS[index];
            return Err(format!(
                "bad {name} field {field:?} in a cron expression, where it takes {values}: {error}"
            ));
        }
    }
    (parser.parse(expression)).map_err(|error| format!("bad cron expression: {error}"))
}

impl TimerHandle {
    /// Runs `body` at each of `cron`'s times, and is otherwise like [`repeat`](Self::repeat).
    ///
    /// It goes by the system's clock, and notices within ten seconds that this has been set, or that
    /// the machine has slept. For any times that were jumped over it runs once, at once. Times that
    /// pass during a run are left out.
    pub fn cron<F>(&self, cron: Cron, body: F) -> Result<Alarm, Rejected<F>>
    where
        F: FnMut() + Send + 'static,
    {
        self.series(Plan::by_calendar(cron), body)
    }
}

impl fmt::Debug for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cron")
            .field("expression", &self.0.expression)
            .field("zone", &self.0.zone.iana_name().unwrap_or_default())
            .finish()
    }
}

impl fmt::Display for CronError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for CronError {}
