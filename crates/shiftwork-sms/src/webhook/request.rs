//! Signs an event, and makes one request for it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use ring::hmac;
use ureq::http::{Response, StatusCode, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, RequestBuilder};

use super::receiver::Receiver;
use crate::settings::{Settings, Webhook};

const IDLE_CONNECTIONS: usize = 32;

/// An event, as far as its receiver is concerned.
pub(super) struct Request {
    pub(super) id: String,
    pub(super) receiver: Receiver,
    /// A callback's. A webhook's is in the settings.
    pub(super) url: Option<String>,
    /// With none, the request is a `GET`, as Kannel makes for a `dlr-url`.
    pub(super) body: Option<String>,
}

/// Why a receiver has not taken an event.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Failure {
    pub(super) cause: String,
    pub(super) blame: Blame,
    /// How long a busy receiver asks to be left alone.
    pub(super) retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Blame {
    /// The answer may be about this one event.
    Event,
    /// Other events would fare no better.
    Receiver,
    /// The receiver asks for no more requests.
    Gone,
}

impl Failure {
    pub(super) fn new(blame: Blame, cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            blame,
            retry_after: None,
        }
    }

    pub(super) fn gone() -> Self {
        let cause = "it answered 410 Gone, and gets no events until a reload or a restart";
        Self::new(Blame::Gone, cause)
    }
}

/// Clones share its connections.
#[derive(Clone)]
pub(super) struct Sender(Agent);

impl Sender {
    pub(super) fn new() -> Self {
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
            // Events go where the settings allow, and nowhere else.
            .max_redirects(0)
            .proxy(None)
            .http_status_as_error(false)
            .max_idle_connections(IDLE_CONNECTIONS)
            .max_idle_connections_per_host(IDLE_CONNECTIONS)
            .user_agent(concat!("shiftwork-sms/", env!("CARGO_PKG_VERSION")));
        Self(config.build().into())
    }

    pub(super) fn send(&self, settings: &Settings, request: &Request) -> Result<(), Failure> {
        let (url, webhook) = (url(settings, request)?, request.receiver.webhook(settings));
        let answer = match &request.body {
            Some(body) => prepare(self.0.post(url), webhook, &request.id, body)
                .content_type("application/json")
                .send(body),
            // A signature would not cover the URL, which is all that this request says.
            None => with_timeout(self.0.get(url), webhook).call(),
        };
        let mut response = answer.map_err(|error| match error {
            ureq::Error::Io(io) => Failure::new(Blame::Receiver, io.to_string()),
            other => Failure::new(Blame::Receiver, other.to_string()),
        })?;
        // The status is the answer. Reading the body only lets the connection be used again.
        let mut rest = response.body_mut().with_config().limit(64 * 1024).reader();
        let _ = io::copy(&mut rest, &mut io::sink());

        let blame = match response.status().as_u16() {
            200..=299 => return Ok(()),
            // A callback's host has other URLs too.
            410 if request.url.is_none() => return Err(Failure::gone()),
            429 | 502..=504 => Blame::Receiver,
            _ => Blame::Event,
        };
        Err(Failure {
            retry_after: retry_after(&response),
            ..Failure::new(blame, format!("it answered {}", response.status()))
        })
    }
}

/// A callback is checked again here: the settings may have changed since its message was stored,
/// and a `dlr-url` has been filled in with what a carrier said.
fn url<'a>(settings: &'a Settings, request: &'a Request) -> Result<&'a str, Failure> {
    let receiver = &request.receiver;
    let Some(url) = &request.url else {
        let url = receiver.webhook(settings).and_then(|it| it.url.as_deref());
        return url.ok_or_else(|| Failure::new(Blame::Receiver, "it is not in the settings"));
    };
    let allowed = settings.check_callback(receiver.account(), url);
    allowed.map_err(|cause| Failure::new(Blame::Event, cause))?;
    Ok(url)
}

fn prepare<B>(
    request: RequestBuilder<B>,
    webhook: Option<&Webhook>,
    id: &str,
    body: &str,
) -> RequestBuilder<B> {
    let now = Timestamp::now().as_second();
    let request = with_timeout(request, webhook)
        .header("webhook-id", id)
        .header("webhook-timestamp", now);
    let Some(webhook) = webhook else {
        return request;
    };
    let key = hmac::Key::new(hmac::HMAC_SHA256, &webhook.key);
    let signature = hmac::sign(&key, format!("{id}.{now}.{body}").as_bytes());
    let signature = format!("v1,{}", BASE64_STANDARD.encode(signature));
    request.header("webhook-signature", signature)
}

fn with_timeout<B>(request: RequestBuilder<B>, webhook: Option<&Webhook>) -> RequestBuilder<B> {
    let timeout = webhook.map_or(Webhook::USUAL_TIMEOUT, |it| it.timeout);
    request.config().timeout_global(Some(timeout)).build()
}

/// The `Retry-After` of a 429 or 503, if it is in seconds. A date is ignored.
fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let busy = [
        StatusCode::TOO_MANY_REQUESTS,
        StatusCode::SERVICE_UNAVAILABLE,
    ];
    let seconds = response.headers().get(header::RETRY_AFTER)?;
    let seconds = seconds.to_str().ok()?.parse().ok()?;
    (busy.contains(&response.status())).then_some(Duration::from_secs(seconds))
}
