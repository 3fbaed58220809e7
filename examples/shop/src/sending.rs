//! What goes out, how fast, and what a receiver's reply means for it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use shiftwork_outbox::{Cron, Delivery, DispatcherBuilder, Item, Outbox, Outcome};

pub const EMAILS: &str = "emails";
pub const WEBHOOKS: &str = "webhooks";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    Receipt { to: String, order: i64 },
    Reminder { to: String, order: i64 },
    Digest,
    Placed { order: i64 },
    Paid { order: i64 },
}

#[cfg_attr(
    not(test),
    expect(dead_code, reason = "the printer accepts everything")
)]
pub enum Reply {
    Accepted,
    Unavailable,
    TooManyRequests { retry_after: Duration },
}

pub trait Transport {
    fn send(&self, message: Message) -> impl Future<Output = Reply> + Send;
}

pub fn emails(outbox: &Outbox) -> DispatcherBuilder {
    outbox.dispatcher(EMAILS).rate(100, Duration::from_secs(1))
}

pub fn webhooks(outbox: &Outbox) -> DispatcherBuilder {
    let settings = outbox.dispatcher(WEBHOOKS).concurrency(500);
    settings.timeout(Duration::from_secs(10)).max_attempts(10)
}

pub fn schedule_digest(outbox: &Outbox) -> anyhow::Result<()> {
    let mornings = Cron::new("0 8 * * *", "UTC")?;
    Ok(outbox.every("digest", mornings, Item::json(EMAILS, &Message::Digest)?)?)
}

pub async fn send(transport: impl Transport, delivery: Delivery) -> Outcome {
    let message = match delivery.json() {
        Ok(message) => message,
        Err(error) => return error.into(),
    };
    match transport.send(message).await {
        Reply::Accepted => Outcome::Done,
        Reply::Unavailable => Outcome::Retry("the receiver is unavailable".into()),
        Reply::TooManyRequests { retry_after } => Outcome::Throttled(retry_after),
    }
}
