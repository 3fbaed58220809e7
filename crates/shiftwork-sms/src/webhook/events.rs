//! Decides which events a change causes, and for whom.

use jiff::Timestamp;
use serde::Serialize;
use shiftwork_store::{Error, Result, Tx};

use super::receiver::Receiver;
use super::request::{Request, Sender};
use super::table::{self, NewEvent};
use crate::callback::dlr_url::{self, ACCEPTED, DELIVERED, REFUSED, UNDELIVERED};
use crate::lifecycle::{Outcome, Verdict, Write};
use crate::message::Status;
use crate::settings::Settings;
use crate::storage::read::{Inbound, Message};

/// A message whose status has changed.
pub(crate) struct Changed<'a> {
    pub(crate) message: Message,
    /// Whether the gateway had accepted all of it before.
    pub(crate) was_sent: bool,
    pub(crate) writes: &'a [Write],
}

#[derive(Serialize)]
struct Body<'a, T> {
    r#type: &'a str,
    timestamp: Timestamp,
    data: &'a T,
}

/// Call it with messages whose status `tx` has changed.
pub(crate) fn messages_changed<'a>(
    tx: &mut Tx,
    settings: &Settings,
    changes: impl Iterator<Item = Changed<'a>>,
) -> Result<()> {
    if !settings.has_receivers() {
        return Ok(());
    }
    let mut events = Vec::new();
    for change in changes {
        let message = &change.message;
        let account = message.account.as_deref();
        let event = |kind: Status, receiver, url, body| NewEvent {
            kind: format!("message.{kind}"),
            receiver,
            account: message.account.clone(),
            message: Some(message.id.0),
            number: message.to.clone(),
            url,
            body,
            is_kept: message.text.is_empty() || !settings.priority(message.priority).erase_text,
        };
        let mut callback = account.zip(message.callback_url.as_deref());
        // Kannel's reports come beside the webhook's events, where a callback takes their place.
        if let Some((account, template)) = callback.take_if(|_| message.dlr_mask.is_some()) {
            events.extend(
                kannel_reports(settings, &change, template).map(|(status, url)| {
                    let receiver = Receiver::of_callback(account, &url);
                    event(status, receiver, Some(url), None)
                }),
            );
        }
        let receiver = match callback {
            Some((account, url)) => Receiver::of_callback(account, url),
            None => Receiver::of(settings.account(account)),
        };
        let kind = format!("message.{}", message.status);
        let webhook = receiver.webhook(settings);
        if webhook.map_or(callback.is_some(), |it| it.events.contains(&kind)) {
            let url = callback.map(|(_, url)| url.to_owned());
            let body = body(&kind, message.updated_at, message)?;
            events.push(event(message.status, receiver, url, Some(body)));
        }
    }
    table::insert(tx, &events)
}

/// Call it with inbound messages that `tx` has stored.
pub(crate) fn inbound_received(
    tx: &mut Tx,
    settings: &Settings,
    messages: impl Iterator<Item = Inbound>,
) -> Result<()> {
    let (kind, mut events) = ("inbound.received".to_owned(), Vec::new());
    for message in messages {
        let receiver = Receiver::of(settings.account(message.account.as_deref()));
        if (receiver.webhook(settings)).is_some_and(|it| it.events.contains(&kind)) {
            events.push(NewEvent {
                body: Some(body(&kind, message.received_at, &message)?),
                kind: kind.clone(),
                receiver,
                account: message.account,
                message: None,
                number: message.from,
                url: None,
                is_kept: true,
            });
        }
    }
    table::insert(tx, &events)
}

/// Posts an event that tells of nothing, from this thread, and stores nothing.
pub(crate) fn send_test(settings: &Settings, receiver: &Receiver) -> anyhow::Result<()> {
    let (now, data) = (Timestamp::now(), serde_json::json!({}));
    let request = Request {
        id: table::new_id(now.as_millisecond()),
        receiver: receiver.clone(),
        url: None,
        body: Some(body("webhook.test", now, &data)?),
    };
    let sent = Sender::new().send(settings, &request);
    sent.map_err(|failure| anyhow::anyhow!(failure.cause))
}

fn body(kind: &str, timestamp: Timestamp, data: &impl Serialize) -> Result<String> {
    let body = Body {
        r#type: kind,
        timestamp,
        data,
    };
    serde_json::to_string(&body).map_err(|_| Error::bug("an event is not JSON"))
}

/// The URLs that Kannel would call, each with the status that it tells of. There are two if a
/// message's answer and its report were recorded together.
fn kannel_reports(
    settings: &Settings,
    change: &Changed,
    template: &str,
) -> impl Iterator<Item = (Status, String)> {
    let (message, writes) = (&change.message, change.writes);
    let mask = message.dlr_mask.unwrap_or_default();
    let gateway = message.gateway.as_deref().unwrap_or_default();
    let link = settings.gateway(gateway);
    let sender = link.map(|it| settings.sender(it, message.account.as_deref(), None).text);
    let firsts = (writes.iter()).filter(|it| it.part == 1 && it.outcome == Outcome::Accepted);
    // A gateway that the message has left may have accepted one too.
    let first = firsts.min_by_key(|it| it.gateway != gateway);
    let url = |kind, text: &str| {
        let id = first.and_then(|write| write.id.as_ref());
        let report = dlr_url::Report {
            kind,
            text,
            message: message.id.0,
            gateway,
            gateway_id: id.map_or("", |id| &id.text),
            sender: sender.as_deref().unwrap_or_default(),
            at: message.updated_at,
        };
        dlr_url::with_report(template, &report)
    };
    let report = |verdict| {
        let write = writes.iter().find(|it| it.verdict == Some(verdict));
        dlr_url::receipt((write.and_then(|it| it.raw_report.as_deref())).unwrap_or_default())
    };

    let is_accepted = mask & ACCEPTED != 0 && !change.was_sent && message.sent_at.is_some();
    let accepted = is_accepted.then(|| (Status::Sent, url(ACCEPTED, "ACK/")));
    let ended = match message.status {
        Status::Delivered if mask & DELIVERED != 0 => {
            Some(url(DELIVERED, &report(Verdict::Delivered)))
        }
        Status::Undelivered if mask & UNDELIVERED != 0 => {
            Some(url(UNDELIVERED, &report(Verdict::Undelivered)))
        }
        // Kannel tells of a refusal also to whoever asks only for failed deliveries.
        Status::Failed | Status::Expired | Status::Canceled
            if mask & (REFUSED | UNDELIVERED) != 0 =>
        {
            let code = (message.error_code.as_deref()).unwrap_or(message.status.as_str());
            let words = message.error.as_deref().unwrap_or_default();
            Some(url(REFUSED, &format!("NACK/{code}/{words}")))
        }
        _ => None,
    };
    (accepted.into_iter()).chain(ended.map(|url| (message.status, url)))
}
