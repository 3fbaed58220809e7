//! Signs events and posts them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use ring::hmac;
use shiftwork_outbox::{Dispatcher, Outbox, Outcome};
use ureq::http::{Response, StatusCode, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::events::{LIFETIME, TOPIC};
use crate::settings::Webhook;

const GONE: &str = "the webhook's receiver answered 410 Gone";
const THREADS: usize = 8;
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);
/// After so many events in a row have found the receiver down, all wait together, and a few try it
/// at intervals of up to `LONGEST_REST`. Otherwise each would be retried on its own.
const DOWN_AFTER: u32 = 32;
const LONGEST_REST: Duration = Duration::from_secs(10);

/// Delivers stored events, and those to come, until the dispatcher is dropped.
pub(crate) fn start_delivery(
    outbox: &Outbox,
    webhook: &Webhook,
    lease: Duration,
) -> anyhow::Result<Dispatcher> {
    let endpoint = Endpoint::new(webhook);
    let dispatcher = outbox
        .dispatcher(TOPIC)
        .threads(THREADS)
        // The event's lifetime ends its retries.
        .max_attempts(u32::MAX)
        .backoff(FIRST_BACKOFF)
        .max_backoff(LONGEST_BACKOFF)
        .lease(lease)
        .repeat_safe(true)
        .history(false)
        .start(move |delivery| endpoint.deliver(delivery.payload()))?;
    Ok(dispatcher)
}

struct Endpoint {
    url: String,
    key: hmac::Key,
    agent: Agent,
    /// So that an outage is logged once, and not for each event.
    failing: AtomicBool,
    /// The receiver answered 410, which asks for no more requests. Events wait for the next start.
    gone: AtomicBool,
    /// How many events in a row have found it down.
    down: AtomicU32,
}

impl Endpoint {
    fn new(webhook: &Webhook) -> Self {
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots = roots
            .iter()
            .map(|root| Certificate::from_der(root).to_owned());
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum keys, but is the one provider"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::from(roots))
            .unversioned_rustls_crypto_provider(provider);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            // Events go to the URL in the settings, and nowhere else.
            .max_redirects(0)
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(webhook.timeout))
            .max_idle_connections_per_host(THREADS)
            .user_agent(concat!("shiftwork-sms/", env!("CARGO_PKG_VERSION")));
        Self {
            url: webhook.url.clone(),
            key: hmac::Key::new(hmac::HMAC_SHA256, &webhook.key),
            agent: config.build().into(),
            failing: AtomicBool::new(false),
            gone: AtomicBool::new(false),
            down: AtomicU32::new(0),
        }
    }

    fn deliver(&self, payload: &[u8]) -> Outcome {
        let event = str::from_utf8(payload).ok();
        let Some((id, body)) = event.and_then(|event| event.split_once('.')) else {
            return Outcome::Failed("the item is not an event".into());
        };
        if self.gone.load(Ordering::Relaxed) {
            return self.note_down(Outcome::Retry(GONE.into()));
        }
        let answer = self.post(id, body);
        // Any other status may be about this one event.
        let is_down = (answer.as_ref().ok())
            .is_none_or(|it| matches!(it.status().as_u16(), 410 | 429 | 502..=504));
        if !is_down {
            self.down.store(0, Ordering::Relaxed);
        }
        let (cause, wait) = match answer {
            Ok(response) if response.status() == StatusCode::GONE => {
                if !self.gone.swap(true, Ordering::Relaxed) {
                    tracing::error!("{GONE}, so it gets no events until the service is restarted");
                }
                return self.note_down(Outcome::Retry(GONE.into()));
            }
            Ok(response) if response.status().is_success() => {
                if self.failing.swap(false, Ordering::Relaxed) {
                    tracing::info!("the webhook's receiver takes events again");
                }
                return Outcome::Done;
            }
            Ok(response) => (
                format!("it answered {}", response.status()),
                retry_after(&response),
            ),
            Err(error) => (error.to_string(), None),
        };
        if !self.failing.swap(true, Ordering::Relaxed) {
            let days = LIFETIME.as_secs() / (24 * 3600);
            tracing::warn!(
                "the webhook's receiver fails: {cause}. Events are retried for {days} days"
            );
        }
        let outcome = wait.map_or(Outcome::Retry(cause), Outcome::NotNow);
        if is_down {
            self.note_down(outcome)
        } else {
            outcome
        }
    }

    /// Gives `outcome`, unless the receiver has been down for so many events that all should rest.
    fn note_down(&self, outcome: Outcome) -> Outcome {
        let rounds = self.down.fetch_add(1, Ordering::Relaxed) / DOWN_AFTER;
        match outcome {
            _ if rounds == 0 => outcome,
            Outcome::NotNow(wait) => Outcome::Throttled(wait),
            _ => Outcome::Throttled(LONGEST_REST.min(FIRST_BACKOFF * rounds)),
        }
    }

    fn post(&self, id: &str, body: &str) -> Result<Response<Body>, ureq::Error> {
        let now = Timestamp::now().as_second();
        let mut response = (self.agent.post(&self.url))
            .content_type("application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", now)
            .header("webhook-signature", sign(&self.key, id, now, body))
            .send(body)?;
        // The status is the answer. Reading the body only lets the connection be used again.
        let mut rest = response.body_mut().with_config().limit(64 * 1024).reader();
        let _ = io::copy(&mut rest, &mut io::sink());
        Ok(response)
    }
}

fn sign(key: &hmac::Key, id: &str, timestamp: i64, body: &str) -> String {
    let signature = hmac::sign(key, format!("{id}.{timestamp}.{body}").as_bytes());
    format!("v1,{}", BASE64_STANDARD.encode(signature))
}

/// How long a busy receiver asks to be left alone, if it says so in seconds.
fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let busy = [
        StatusCode::TOO_MANY_REQUESTS,
        StatusCode::SERVICE_UNAVAILABLE,
    ];
    let seconds = response
        .headers()
        .get(header::RETRY_AFTER)?
        .to_str()
        .ok()?
        .parse()
        .ok()?;
    let wait = Duration::from_secs(seconds).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
    busy.contains(&response.status()).then_some(wait)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_receiver_that_is_gone_gets_no_more_requests_and_its_events_are_kept() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = Endpoint::new(&Webhook {
            url: format!("http://{}/", listener.local_addr().unwrap()),
            key: b"key".into(),
            timeout: Duration::from_secs(20),
            events: Vec::new(),
        });
        let deliver = || endpoint.deliver(b"evt_1.{}\n");
        let first = std::thread::scope(|scope| {
            scope.spawn(|| {
                let (mut stream, _) = listener.accept().unwrap();
                let mut lines = BufReader::new(&stream).lines();
                lines.find(|line| line.as_ref().unwrap() == "{}");
                let answer = "HTTP/1.1 410 Gone\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
                stream.write_all(answer.as_bytes()).unwrap();
            });
            deliver()
        });
        for outcome in [first, deliver()] {
            assert!(matches!(outcome, Outcome::Retry(cause) if cause == GONE));
        }
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
}
