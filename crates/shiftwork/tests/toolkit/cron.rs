//! Timers that go by the calendar.

use std::time::SystemTime;

use jiff::Timestamp;
use shiftwork::timer::Cron;
use shiftwork::{Alarm, Pool, Timer, TimerHandle, sim, time};

use crate::support::*;

const HOUR: std::time::Duration = secs(3600);

fn at(time: &str) -> SystemTime {
    time.parse::<Timestamp>().unwrap().try_into().unwrap()
}

fn set_clock(time: &str) {
    sim::set_system_time(at(time));
    sim::settle();
}

/// The log has the time of each run, in UTC, without its year and seconds.
fn start(timer: &TimerHandle, expression: &str, zone: &str) -> (Log<String>, Alarm) {
    let log = Log::new();
    let note = with!(log => move || log.push(Timestamp::try_from(time::system_now()).unwrap().to_string()[5..16].to_owned()));
    let alarm = timer
        .cron(Cron::new(expression, zone).unwrap(), note)
        .unwrap();
    sim::settle();
    (log, alarm)
}

fn runs(from: &str, hours: u32, expression: &str, zone: &str) -> Vec<String> {
    set_clock(from);
    let timer = Timer::new();
    let (log, _) = start(&timer, expression, zone);
    pass(hours * HOUR);
    log.entries()
}

sim_tests! {
    fn the_system_clock_moves_with_the_virtual_one_and_setting_it_shortens_no_sleep() {
        set_clock("2030-01-01T00:00Z");
        let sleeper = blocked(|| time::sleep(HOUR));
        time::sleep(secs(60));
        assert_eq!(time::system_now(), at("2030-01-01T00:01Z"));
        set_clock("2040-01-01T00:00Z");
        takes(secs(3540), || sleeper.join().unwrap());
    }

    fn a_job_runs_at_its_zones_times() {
        assert_eq!(runs("2030-01-01T00:00:00.5Z", 48, "0 2 * * *", "Asia/Shanghai"), ["01-01T18:00", "01-02T18:00"]);
        assert_eq!(runs("2030-01-04T00:00Z", 96, " 30 9 * * mon-fri\n", "UTC"), ["01-04T09:30", "01-07T09:30"]);
        assert_eq!(runs("2030-01-01T00:00Z", 1, "0 10/25 * * * ?", "UTC"), ["01-01T00:10", "01-01T00:35"]);
        assert_eq!(runs("2030-01-01T00:00Z", 24, "@daily", "UTC"), ["01-02T00:00"]);
    }

    fn a_daily_job_runs_once_on_the_day_whose_hour_is_skipped_and_the_day_whose_hour_repeats() {
        let berlin = |from, expression| runs(from, 72, expression, "Europe/Berlin");
        assert_eq!(berlin("2030-03-30T00:00Z", "30 2 * * *"), ["03-30T01:30", "03-31T01:00", "04-01T00:30"]);
        assert_eq!(berlin("2030-10-26T00:00Z", "30 2 * * *"), ["10-26T00:30", "10-27T00:30", "10-28T01:30"]);
        assert_eq!(berlin("2030-03-30T00:00Z", "30 2,14 * * *").len(), 6);
        assert_eq!(berlin("2030-10-26T00:00Z", "30 2,14 * * *").len(), 6);
        assert_eq!(berlin("2030-10-26T00:00Z", "30 * * * *").len(), 72);
    }

    fn after_a_sleep_or_a_step_forward_it_runs_once_for_all_that_it_missed() {
        set_clock("2030-01-01T00:00Z");
        let pool = Pool::single();
        let timer = Timer::builder().run_on(pool.handle()).build();
        let (log, _) = start(&timer, "0 2 * * *", "UTC");
        set_clock("2030-01-01T01:30Z");
        pass(HOUR);
        set_clock("2030-01-05T12:00Z");
        pass(24 * HOUR);
        assert_eq!(log.entries(), ["01-01T02:00", "01-05T12:00", "01-06T02:00"]);
    }

    fn a_small_step_back_repeats_no_run_and_a_large_one_is_followed() {
        set_clock("2030-06-01T01:00Z");
        let timer = Timer::new();
        let ((daily, _), (hourly, _)) = (start(&timer, "0 2 * * *", "UTC"), start(&timer, "0 * * * *", "UTC"));
        pass(HOUR + secs(600));
        set_clock("2030-06-01T00:30Z");
        pass(3 * HOUR);
        assert_eq!(daily.entries(), ["06-01T02:00"]);
        assert_eq!(hourly.entries()[..2], ["06-01T02:00", "06-01T01:00"]);
        set_clock("2030-01-01T00:00Z");
        pass(3 * HOUR);
        assert_eq!(daily.entries(), ["06-01T02:00", "01-01T02:00"]);
    }

    fn a_step_too_small_to_notice_makes_no_run_early() {
        set_clock("2030-01-01T00:00Z");
        let timer = Timer::new();
        let (log, _) = start(&timer, "0 2 * * *", "UTC");
        set_clock("2029-12-31T23:59:59.999Z");
        pass(3 * HOUR);
        assert_eq!(log.timed(), [("01-01T02:00".to_owned(), 2 * HOUR + millis(1))]);
    }

    fn its_alarm_resets_and_cancels_it_and_runs_never_overlap() {
        set_clock("2030-01-01T00:00Z");
        let timer = Timer::new();
        let (log, alarm) = start(&timer, "0 2 * * *", "UTC");
        assert!(alarm.reset(HOUR));
        pass(3 * HOUR);
        assert!(alarm.cancel());
        pass(48 * HOUR);
        assert_eq!(log.entries(), ["01-01T01:00", "01-01T02:00"]);

        let (pool, starts) = (Pool::fixed(4), Log::new());
        timer.on(pool.handle()).cron(Cron::new("* * * * *", "UTC").unwrap(), with!(starts => move || {
            starts.push(());
            time::sleep(secs(150));
        })).unwrap();
        pass(secs(450));
        assert_eq!(starts.times(), [60_000, 240_000, 420_000]);
    }
}

#[test]
fn a_year_of_a_daily_job_costs_one_jump_of_the_clock_a_run() {
    let year = || {
        runs(
            "2030-01-01T00:00Z",
            365 * 24,
            "30 2 * * *",
            "America/New_York",
        )
    };
    assert_eq!(sim::Builder::new().max_jumps(366).run(year).len(), 365);
}

#[test]
fn on_the_real_clock_a_run_is_not_early() {
    let (timer, runs) = (Timer::new(), shiftwork::Queue::unbounded());
    let cron = Cron::new("* * * * * *", "UTC").unwrap();
    let earliest = cron.next_after(SystemTime::now()).unwrap();
    timer
        .cron(
            cron,
            with!(runs => move || runs.put(SystemTime::now()).unwrap()),
        )
        .unwrap();
    assert!(runs.take().unwrap() >= earliest);
}

#[test]
fn an_error_names_the_field_or_the_zone() {
    let cases = [
        ("60 2 * * *", "UTC", "minute field \"60\""),
        ("0 24 * * *", "UTC", "hour field \"24\""),
        ("0 2 32 * *", "UTC", "day of the month field \"32\""),
        ("0 2 * 13 *", "UTC", "bad month field \"13\""),
        ("0 2 * * funday", "UTC", "day of the week field \"funday\""),
        ("x 0 2 * * *", "UTC", "second field \"x\""),
        ("*/0 2 * * *", "UTC", "minute field"),
        ("0 二 * * *", "UTC", "hour field"),
        ("0 2 30 2 *", "UTC", "day of the month"),
        ("0 2 * *", "UTC", "and has 4"),
        ("", "UTC", "and has 0"),
        ("@reboot", "UTC", "\"@reboot\""),
        (&"1,".repeat(1000), "UTC", "at most 1024 bytes"),
        ("0 2 * * *", "Mars/Olympus", "zone \"Mars/Olympus\""),
    ];
    for (expression, zone, cause) in cases {
        let message = Cron::new(expression, zone).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
