//! Turns the parameters of `sendsms` into drafts. One that Kannel does not know is ignored, as it
//! is there; one that it knows and we cannot honour is refused.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use jiff::{SignedDuration, Timestamp};

use super::answer::Answer;
use super::query::Query;
use crate::callback::dlr_url;
use crate::message::Draft;
use crate::recipient::Numbering;
use crate::settings::Priority;

const MAX_NUMBERS: usize = 1000;
/// Each number gets its own copy of the text and the other fields, so a short query could take much memory.
const MAX_TEXT_IN_ALL: usize = 4 << 20;

const UNSUPPORTED: [&str; 3] = ["udh", "binfo", "meta-data"];

/// Numeric parameters that we can honour at one value at most: the name, Kannel's spelling of it,
/// its highest value, and that one value.
const FIXED: [(&str, &str, i32, Option<i32>); 5] = [
    ("pid", "PID", 255, Some(0)),
    ("rpi", "RPI", 2, Some(0)),
    ("alt-dcs", "Alt-DCS", 1, Some(0)),
    ("mwi", "MWI", 7, None),
    ("compress", "Compress", 1, Some(0)),
];

pub(super) struct Request {
    pub(super) now: Timestamp,
    /// The name of a gateway.
    pub(super) smsc: Option<String>,
    /// As they were typed, each once. The flag says that a space stood before it where a separator
    /// was not needed, which is how a `+` arrives that was not escaped.
    numbers: Vec<(String, bool)>,
    /// What its messages have in common.
    draft: Draft,
}

impl Request {
    pub(super) fn read(query: &Query, username: &str, now: Timestamp) -> Result<Self, Answer> {
        let numbers = numbers(query)?;
        if let Some(name) = UNSUPPORTED.iter().find(|it| query.given(it).is_some()) {
            return Err(Answer::unsupported(name));
        }
        for (name, spelt, highest, honoured) in FIXED {
            if number(query, name, spelt, 0..=highest)?.is_some_and(|it| Some(it) != honoured) {
                return Err(Answer::unsupported(name));
            }
        }
        let minutes_ahead = |name, spelt| {
            let minutes = number(query, name, spelt, 0..=i32::MAX)?.filter(|&it| it > 0);
            Ok(minutes.map(|it| now + SignedDuration::from_mins(it.into())))
        };
        let (callback_url, dlr_mask) = reports(query)?.unzip();
        let draft = Draft {
            text: text(query)?,
            from: string(query, "from", "Sender")?,
            flash: match number(query, "mclass", "MClass", 0..=3)? {
                Some(0) => true,
                None | Some(1) => false,
                Some(_) => return Err(Answer::unsupported("mclass")),
            },
            // Never `bulk`, which would add a footer and keep to the hours of advertising.
            priority: match number(query, "priority", "Priority", 0..=3)? {
                Some(2..) => Priority::Urgent,
                _ => Priority::Normal,
            },
            send_at: minutes_ahead("deferred", "Deferred")?,
            expires_at: minutes_ahead("validity", "Validity")?,
            reference: string(query, "account", "Account")?,
            owner: Some(username.to_owned()),
            callback_url,
            dlr_mask,
            ..Draft::default()
        };
        let others = [&draft.from, &draft.reference, &draft.callback_url];
        let others: usize = others.into_iter().flatten().map(String::len).sum();
        if (draft.text.len() + others) * numbers.len() > MAX_TEXT_IN_ALL {
            let words = "text field is too long for so many numbers, rejected";
            return Err(Answer::bad(words));
        }
        Ok(Self {
            now,
            smsc: string(query, "smsc", "SMSC")?,
            numbers,
            draft,
        })
    }

    pub(super) fn is_for_one_number(&self) -> bool {
        self.numbers.len() == 1
    }

    /// One for each number. Kannel's clients mostly write international numbers with no `+`, so
    /// digits that are no number of the region are tried with one.
    pub(super) fn drafts(&self, numbering: Numbering) -> impl Iterator<Item = Draft> {
        let Draft {
            owner,
            from,
            callback_url,
            ..
        } = &self.draft;
        self.numbers.iter().map(move |(typed, had_plus)| {
            let mut readings = [typed.clone(), format!("+{typed}")];
            readings.rotate_left(usize::from(*had_plus));
            let to = readings.into_iter().find(|it| numbering.parse(it).is_ok());
            let (username, from) = (owner.as_deref().unwrap_or_default(), from.as_deref());
            let fill = |url: &String| dlr_url::with_request(url, username, typed, from);
            Draft {
                to: to.unwrap_or_else(|| typed.clone()),
                callback_url: callback_url.as_ref().map(fill),
                ..self.draft.clone()
            }
        })
    }
}

fn numbers(query: &Query) -> Result<Vec<(String, bool)>, Answer> {
    let to = query.bytes("to");
    let to = to.ok_or_else(|| Answer::bad("Missing receiver number, rejected"))?;
    let to = String::from_utf8_lossy(to);
    let (mut numbers, mut seen, mut follows_space) = (Vec::new(), HashSet::new(), false);
    for word in to.split(char::is_whitespace) {
        if !word.is_empty() && seen.insert(word) {
            numbers.push((word.to_owned(), follows_space));
        }
        follows_space = word.is_empty();
    }
    match numbers.len() {
        0 => Err(Answer::bad("Empty receiver number not allowed, rejected")),
        1..=MAX_NUMBERS => Ok(numbers),
        _ => Err(Answer::bad(format!(
            "to field has more than {MAX_NUMBERS} numbers, rejected"
        ))),
    }
}

/// `coding` only says what the bytes are if `charset` does not. The gateway's alphabet and the text
/// itself decide how it goes out.
fn text(query: &Query) -> Result<String, Answer> {
    let usual = match number(query, "coding", "Coding", 0..=2)? {
        None | Some(0) => UTF_8,
        Some(2) => UTF_16BE,
        Some(_) => return Err(Answer::unsupported("coding")),
    };
    let encoding = match query.given("charset") {
        None => Some(usual),
        // The only common name that iconv knows and browsers do not.
        Some(label) if label.eq_ignore_ascii_case(b"UCS-2BE") => Some(UTF_16BE),
        Some(label) => Encoding::for_label_no_replacement(label),
    };
    let bytes = query.bytes("text").unwrap_or_default();
    let text = encoding.and_then(|usual| {
        let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((usual, 0));
        encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])
    });
    (text.map(Into::into)).ok_or_else(|| Answer::bad("Charset or body misformed, rejected"))
}

/// The `dlr-url` and its mask, if both are given.
fn reports(query: &Query) -> Result<Option<(String, u8)>, Answer> {
    let name = |usual, older| query.bytes(usual).map_or(older, |_| usual);
    let url = string(query, name("dlr-url", "dlrurl"), "DLR-URL")?;
    let is_http = |url: &String| {
        let scheme = url.split_once("://").map(|it| it.0.to_ascii_lowercase());
        matches!(scheme.as_deref(), Some("http" | "https"))
    };
    if !url.iter().all(is_http) {
        return Err(Answer::misformed("DLR-URL"));
    }
    let mask = number(query, name("dlr-mask", "dlrmask"), "DLR-Mask", 0..=127)?;
    Ok(url.zip(mask.filter(|&mask| mask > 0).map(|mask| mask as u8)))
}

/// To Kannel, -1 is the same as leaving a parameter out.
fn number(
    query: &Query,
    name: &str,
    spelt: &str,
    range: RangeInclusive<i32>,
) -> Result<Option<i32>, Answer> {
    match string(query, name, spelt)?.map(|it| it.trim().parse()) {
        None | Some(Ok(-1)) => Ok(None),
        Some(Ok(number)) if range.contains(&number) => Ok(Some(number)),
        Some(_) => Err(Answer::misformed(spelt)),
    }
}

fn string(query: &Query, name: &str, spelt: &str) -> Result<Option<String>, Answer> {
    let value = query.given(name).map(|it| String::from_utf8(it.to_vec()));
    value.transpose().map_err(|_| Answer::misformed(spelt))
}
