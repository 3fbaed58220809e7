//! Every topic's figures in Prometheus's text format. The names are public: the manual lists them.

use shiftwork_store::{Result, Tx, params};

use crate::control;
use crate::item::check_topic;
use crate::record::{self, Counts};
use crate::state::State;

pub(crate) struct Topic {
    name: String,
    counts: Counts,
    oldest_waiting_ms: u64,
    is_paused: bool,
}

/// The topics that have items or a pause. Their names need no escaping in a label.
pub(crate) fn topic_names(tx: &mut Tx<'_>) -> Result<Vec<String>> {
    let sql = "SELECT topic FROM outbox_items GROUP BY 1
               UNION SELECT topic FROM outbox_history GROUP BY 1
               UNION SELECT topic FROM outbox_intake GROUP BY 1
               UNION SELECT topic FROM outbox_pauses ORDER BY 1";
    let mut names: Vec<String> = tx.query_map(sql, params![], |row| row.get(0))?;
    names.retain(|name| check_topic(name).is_ok());
    Ok(names)
}

pub(crate) fn read(tx: &mut Tx<'_>, topic: &str) -> Result<Topic> {
    // Until its first claim an item has the time that it was scheduled for, which is no wait.
    let sql = "SELECT min(CASE WHEN fence = 0 THEN due ELSE created_at END) FROM outbox_items
               WHERE topic = $1 AND holder IS NULL";
    let since: Option<i64> = tx.query_one(sql, params![topic])?.get(0)?;
    let waited = since.map_or(0, |since| tx.now().saturating_sub(since));
    Ok(Topic {
        name: topic.to_owned(),
        counts: record::counts(tx, topic)?,
        oldest_waiting_ms: waited.try_into().unwrap_or(0),
        is_paused: control::is_paused(tx, topic)?,
    })
}

/// `None` says that the database could not be read.
pub(crate) fn encode(topics: Option<&[Topic]>) -> String {
    let up = [(String::new(), f64::from(topics.is_some()))];
    let topics = topics.unwrap_or_default();
    let each = |value: fn(&Topic) -> f64| {
        (topics.iter()).map(move |it| (format!("{{topic=\"{}\"}}", it.name), value(it)))
    };
    let items = topics.iter().flat_map(|topic| {
        by_state(&topic.counts).map(|(state, count)| {
            let labels = format!("{{topic=\"{}\",state=\"{state}\"}}", topic.name);
            (labels, count as f64)
        })
    });
    [
        gauge("up", "Whether the outbox's database could be read.", up),
        gauge("items", "Items in each state.", items),
        gauge(
            "oldest_waiting_seconds",
            "The age of the oldest item that waits for an attempt.",
            each(|topic| topic.oldest_waiting_ms as f64 / 1e3),
        ),
        gauge(
            "paused",
            "Whether the topic is paused.",
            each(|topic| topic.is_paused.into()),
        ),
    ]
    .concat()
}

fn by_state(counts: &Counts) -> [(State, u64); 9] {
    [
        (State::Scheduled, counts.scheduled),
        (State::Queued, counts.queued),
        (State::Sending, counts.sending),
        (State::Exhausted, counts.exhausted),
        (State::Unknown, counts.unknown),
        (State::Done, counts.done),
        (State::Failed, counts.failed),
        (State::Expired, counts.expired),
        (State::Cancelled, counts.cancelled),
    ]
}

fn gauge(name: &str, help: &str, series: impl IntoIterator<Item = (String, f64)>) -> String {
    let name = format!("shiftwork_outbox_{name}");
    let mut text = format!("# HELP {name} {help}\n# TYPE {name} gauge\n");
    text.extend((series.into_iter()).map(|(labels, value)| format!("{name}{labels} {value}\n")));
    text
}
