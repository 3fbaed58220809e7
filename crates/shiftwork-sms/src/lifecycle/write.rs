//! One handing of one part to a gateway, and what can become of it.

pub(crate) use shiftwork_carrier::GatewayId;

/// What a gateway made of a write.
#[derive(Clone, Debug)]
pub(crate) enum Answer {
    Accepted(GatewayId),
    /// Throttled, or never written. It costs no attempt and leaves no record.
    NotTaken,
    /// Refused for now.
    Transient(Fault),
    /// Refused for good.
    Refused(Fault),
    /// Refused for good, but perhaps for a fault of the gateway's or the account's.
    Held(Fault, RefusalRun),
    /// No answer came, for the reason given.
    Missing(String),
}

/// Refusals in a row that have one code, and do not blame their messages.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RefusalRun {
    pub(crate) id: i64,
    pub(crate) length: u32,
    pub(crate) blame: Blame,
}

/// Who is at fault for a run of refusals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Blame {
    /// Each message, unless more is learnt.
    Unknown = 0,
    /// Probably the gateway, which fails most of what it gets.
    Gateway = 1,
    /// The account, so the gateway is paused.
    Account = 2,
}

/// An error, as a code to filter by and in words.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    pub(crate) code: String,
    pub(crate) words: String,
}

impl Fault {
    pub(crate) const EXPIRED: &'static str = "expired";
    pub(crate) const INVALID: &'static str = "invalid";
    pub(crate) const NO_ANSWER: &'static str = "no_answer";
    pub(crate) const OPTED_OUT: &'static str = "opted_out";
    pub(crate) const OVER_QUOTA: &'static str = "over_quota";
    pub(crate) const RECIPIENT_LIMIT: &'static str = "recipient_limit";
    pub(crate) const UNSENDABLE: &'static str = "unsendable";

    pub(crate) fn new(code: impl Into<String>, words: impl Into<String>) -> Self {
        let (code, words) = (code.into(), words.into());
        Self { code, words }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// Open, and a live process is waiting for the answer.
    Awaited,
    /// Open, and nobody is.
    Unknown,
    Accepted,
    Refused,
}

impl Outcome {
    pub(crate) const ALL: [Self; 4] = [Self::Awaited, Self::Unknown, Self::Accepted, Self::Refused];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Awaited => "awaited",
            Self::Unknown => "unknown",
            Self::Accepted => "accepted",
            Self::Refused => "refused",
        }
    }
}

/// What a final report says. A later report may only raise it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    Undelivered,
    Delivered,
}

impl Verdict {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Undelivered => "undelivered",
            Self::Delivered => "delivered",
        }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut all = [Self::Undelivered, Self::Delivered].into_iter();
        all.find(|verdict| verdict.as_str() == text)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Write {
    /// Tells it from the message's other writes.
    pub(crate) number: u32,
    pub(crate) part: u32,
    pub(crate) attempt: u32,
    pub(crate) gateway: String,
    /// Once the message has moved to another gateway: into how many parts it was cut for this write.
    pub(crate) former_parts: Option<u32>,
    pub(crate) outcome: Outcome,
    pub(crate) id: Option<GatewayId>,
    /// It was settled together with others, so `id` may belong to one of them.
    pub(crate) pooled: bool,
    pub(crate) error: Option<String>,
    pub(crate) written_at: i64,
    pub(crate) answered_at: Option<i64>,
    pub(crate) verdict: Option<Verdict>,
    /// The carrier's word for the verdict, such as `UNDELIV`.
    pub(crate) report_status: Option<String>,
    pub(crate) raw_report: Option<String>,
    pub(crate) reported_at: Option<i64>,
}

impl Write {
    pub(super) fn new(number: u32, part: u32, attempt: u32, gateway: &str, now: i64) -> Self {
        Self {
            number,
            part,
            attempt,
            gateway: gateway.to_owned(),
            former_parts: None,
            outcome: Outcome::Awaited,
            id: None,
            pooled: false,
            error: None,
            written_at: now,
            answered_at: None,
            verdict: None,
            report_status: None,
            raw_report: None,
            reported_at: None,
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        matches!(self.outcome, Outcome::Awaited | Outcome::Unknown)
    }

    /// Whether it stands for `part` of the message as that is cut now. A handset cannot join parts
    /// from two gateways, so a write from before a move stands for all of them or for none.
    pub(super) fn covers(&self, part: u32) -> bool {
        self.former_parts
            .map_or(self.part == part, |parts| parts == 1)
    }

    pub(super) fn record(&mut self, answer: &Answer, now: i64) {
        (self.outcome, self.error) = match answer {
            Answer::Accepted(id) => {
                self.id = Some(id.clone());
                (Outcome::Accepted, None)
            }
            Answer::Transient(fault) | Answer::Refused(fault) | Answer::Held(fault, _) => {
                (Outcome::Refused, Some(fault.words.clone()))
            }
            Answer::NotTaken => (Outcome::Refused, None),
            Answer::Missing(why) => (Outcome::Unknown, Some(why.clone())),
        };
        self.answered_at = (!self.is_open()).then_some(now);
    }
}
