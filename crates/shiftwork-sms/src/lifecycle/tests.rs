//! The rules, one case at a time.

use std::path::Path;

use super::*;

const SECOND: i64 = 1000;
const HOUR: i64 = 3600 * SECOND;

pub(super) fn settings(text: &str) -> Settings {
    Settings::parse(text, Path::new("shiftwork.toml")).unwrap()
}

pub(super) fn queued(parts: u32, expires_at: i64) -> Progress {
    Progress {
        send_at: None,
        status: Status::Queued,
        priority: Priority::Normal,
        parts,
        attempts: 0,
        round_attempts: 0,
        revivals: 0,
        possible_duplicate: false,
        paused: false,
        withdrawn: false,
        gateway: None,
        refusal_run: None,
        fault: None,
        evidence_deadline: None,
        due_at: 0,
        expires_at,
        sent_at: None,
        finished_at: None,
        writes: Vec::new(),
    }
}

pub(super) fn id(text: &str) -> GatewayId {
    let (text, key) = (text.to_owned(), text.to_owned());
    GatewayId { text, key }
}

pub(super) fn report(of: &str, verdict: Option<Verdict>, received_at: i64) -> Report {
    Report {
        id: id(of),
        handset: "13800138000".into(),
        other_handset: None,
        verdict,
        status: "STAT".into(),
        raw: String::new(),
        received_at,
    }
}

/// One message, and a clock.
struct Case {
    settings: Settings,
    now: i64,
    evidence_clock: i64,
    message: Progress,
}

impl Case {
    fn new(parts: u32, retry: &str) -> Self {
        Self {
            settings: settings(&format!("[retry]\n{retry}")),
            now: 0,
            evidence_clock: 0,
            message: queued(parts, 72 * HOUR),
        }
    }

    fn act<T>(&mut self, action: impl FnOnce(&mut Progress, Moment) -> T) -> T {
        let at = Moment {
            settings: &self.settings,
            now: self.now,
            evidence_clock: self.evidence_clock,
        };
        action(&mut self.message, at)
    }

    /// Writes the next part once it is due, and returns the write's number.
    fn write(&mut self, answer: Answer) -> u32 {
        self.now = self.now.max(self.message.due_at);
        let number = self.act(|it, at| it.begin("main", at).unwrap().number);
        self.answer(number, answer);
        number
    }

    fn answer(&mut self, number: u32, answer: Answer) {
        self.act(|it, at| it.answer(number, &answer, at));
    }

    fn report(&mut self, number: u32, verdict: Verdict) {
        self.act(|it, at| it.report(number, &report("id", Some(verdict), at.now), at));
    }

    fn stay_logged_in(&mut self, time: i64) {
        self.now += time;
        self.evidence_clock += time;
        self.act(Progress::end_evidence_wait);
    }

    fn settle(&mut self, others: &mut [Progress], strays: &[Report]) -> usize {
        self.act(|message, at| {
            let mut messages: Vec<_> = others.iter_mut().chain([message]).collect();
            settle(&mut messages, "main", strays, at).len()
        })
    }

    fn status(&self) -> Status {
        self.message.status
    }
}

fn accepted() -> Answer {
    Answer::Accepted(id("id"))
}

fn missing() -> Answer {
    Answer::Missing("timed out".into())
}

fn transient() -> Answer {
    Answer::Transient(Fault::new("smpp:0x08", "system error"))
}

fn refused() -> Answer {
    Answer::Refused(Fault::new("smpp:0x0B", "bad number"))
}

/// A message of one part after one write.
fn after(answer: Answer) -> Case {
    let mut case = Case::new(1, "");
    case.write(answer);
    case
}

#[test]
fn a_long_message_takes_one_attempt_and_throttling_none() {
    let mut case = Case::new(3, "");
    for answer in [accepted(), Answer::NotTaken, accepted(), accepted()] {
        case.write(answer);
    }
    let parts: Vec<_> = case.message.writes.iter().map(|it| it.part).collect();
    assert_eq!(parts, [1, 2, 3]);
    assert_eq!((case.status(), case.message.attempts), (Status::Sent, 1));
}

#[test]
fn backoff_doubles_and_rounds_end_in_revivals_then_failure() {
    let mut case = Case::new(1, "max_attempts = 3\nmax_revivals = 1");
    for _round in 0..2 {
        for wait in [2 * SECOND, 4 * SECOND] {
            case.write(transient());
            assert!((wait..=wait * 5 / 4).contains(&(case.message.due_at - case.now)));
        }
        case.write(transient());
        if case.message.revivals == 0 {
            assert_eq!(case.status(), Status::Exhausted);
            assert_eq!(case.message.due_at, case.now + HOUR);
        }
    }
    assert_eq!((case.status(), case.message.attempts), (Status::Failed, 6));
}

#[test]
fn an_urgent_message_is_never_revived() {
    let mut case = Case::new(1, "max_attempts = 1");
    case.message.priority = Priority::Urgent;
    case.write(transient());
    assert_eq!(case.status(), Status::Failed);
}

#[test]
fn a_late_answer_closes_its_own_write_and_the_resend_stays_marked() {
    let mut case = after(missing());
    case.stay_logged_in(60 * SECOND);
    assert!(!case.message.possible_duplicate);
    case.write(missing());
    case.answer(1, accepted());
    assert_eq!(case.status(), Status::Sent);
    assert!(case.message.possible_duplicate);
    assert_eq!(case.message.writes[1].outcome, Outcome::Unknown);
}

#[test]
fn a_late_throttle_gives_the_attempt_back_and_marks_nothing() {
    let mut case = after(missing());
    case.answer(1, Answer::NotTaken);
    case.write(accepted());
    assert_eq!(case.message.attempts, 1);
    assert!(!case.message.possible_duplicate);
}

#[test]
fn cancel_is_too_late_once_anything_may_have_gone_out() {
    assert!(after(transient()).act(Progress::cancel));
    assert!(after(Answer::NotTaken).act(Progress::cancel));
    assert!(!after(missing()).act(Progress::cancel));
    let mut midway = Case::new(2, "");
    midway.write(accepted());
    assert!(!midway.act(Progress::cancel));
}

#[test]
fn a_canceled_campaign_resends_nothing_but_completes_a_long_message() {
    let mut unanswered = after(missing());
    unanswered.act(Progress::withdraw);
    unanswered.stay_logged_in(HOUR);
    assert_eq!(unanswered.status(), Status::Unknown);

    let mut midway = Case::new(2, "");
    midway.write(accepted());
    midway.act(Progress::withdraw);
    midway.write(accepted());
    assert_eq!(midway.status(), Status::Sent);

    let mut in_flight = Case::new(1, "");
    in_flight.act(|it, at| it.begin("main", at).is_some() && it.withdraw(at));
    in_flight.answer(1, Answer::NotTaken);
    assert_eq!(in_flight.status(), Status::Canceled);
}

#[test]
fn a_message_that_ends_with_a_write_open_is_unknown_until_there_is_evidence() {
    let mut expired = after(missing());
    expired.now = 72 * HOUR;
    expired.act(Progress::expire);
    assert_eq!(expired.status(), Status::Unknown);
    assert!(!expired.message.is_live());
    expired.answer(1, accepted());
    assert_eq!(expired.status(), Status::Sent);

    let mut refused_copy = after(missing());
    refused_copy.stay_logged_in(HOUR);
    refused_copy.write(refused());
    assert_eq!(refused_copy.status(), Status::Unknown);
    refused_copy.answer(1, refused());
    assert_eq!(refused_copy.status(), Status::Failed);
}

#[test]
fn reports_count_only_once_every_part_is_accepted_and_only_forwards() {
    let mut case = Case::new(2, "");
    case.write(accepted());
    case.report(1, Verdict::Undelivered);
    assert_eq!(case.status(), Status::Queued);
    case.write(accepted());
    assert_eq!(case.status(), Status::Undelivered);
    case.report(1, Verdict::Delivered);
    assert_eq!(case.status(), Status::Undelivered);
    case.report(2, Verdict::Delivered);
    case.report(2, Verdict::Undelivered);
    assert_eq!(
        (case.status(), case.message.fault),
        (Status::Delivered, None)
    );
}

#[test]
fn strays_settle_only_as_many_writes_as_there_are_and_only_if_they_came_later() {
    let delivered = |of, at| report(of, Some(Verdict::Delivered), at);
    let mut case = after(missing());
    assert_eq!(case.settle(&mut [], &[delivered("a", -1)]), 0);
    assert_eq!(
        case.settle(&mut [], &[delivered("a", 1), delivered("b", 1)]),
        0
    );
    assert_eq!(
        case.settle(&mut [after(missing()).message], &[delivered("a", 1)]),
        0
    );
    assert_eq!(case.settle(&mut [], &[delivered("a", 1)]), 1);
    assert_eq!(case.status(), Status::Delivered);
}

#[test]
fn strays_with_mixed_outcomes_count_only_as_accepted_even_when_repeated() {
    let strays = [
        report("a", Some(Verdict::Delivered), 1),
        report("b", Some(Verdict::Undelivered), 1),
    ];
    let (mut case, mut others) = (after(missing()), [after(missing()).message]);
    assert_eq!(case.settle(&mut others, &strays), 2);
    case.report(1, Verdict::Delivered);
    assert_eq!([case.status(), others[0].status], [Status::Sent; 2]);
}

#[test]
fn strays_settle_nothing_while_an_answer_or_a_report_is_awaited() {
    let stray = [report("a", Some(Verdict::Delivered), 1)];
    let mut sending = Case::new(1, "");
    sending.act(|it, at| it.begin("main", at).is_some());
    for other in [sending.message, after(accepted()).message] {
        assert_eq!(after(missing()).settle(&mut [other], &stray), 0);
    }
}

#[test]
fn only_time_logged_in_counts() {
    let mut case = after(missing());
    case.now += HOUR;
    case.stay_logged_in(59 * SECOND);
    assert_eq!(case.status(), Status::Unknown);
    case.stay_logged_in(SECOND);
    assert_eq!(case.status(), Status::Queued);
}

#[test]
fn a_held_message_waits_for_an_operator() {
    let mut case = Case::new(1, "unknown = \"hold\"");
    case.write(missing());
    case.stay_logged_in(HOUR);
    assert_eq!(
        (case.status(), case.message.evidence_deadline),
        (Status::Unknown, None)
    );
    assert!(case.act(Progress::retry));
    case.write(accepted());
    assert!(case.message.possible_duplicate);
}
