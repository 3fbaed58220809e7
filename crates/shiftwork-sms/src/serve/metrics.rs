//! The service's part of `/metrics`. No label holds a number or a text that users sent.

use std::fmt;
use std::sync::atomic::Ordering;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::message::Status;
use crate::service::{GatewayState, GatewayStatus, Service};
use crate::settings::Priority;
use crate::storage::read::{AccountFilter, Filter};
use crate::{logging, webhook};

pub(super) struct Metrics {
    service: Service,
}

type Labels<'a> = Vec<(&'static str, &'a str)>;

impl Metrics {
    pub(super) fn new(service: &Service) -> Self {
        Self {
            service: service.clone(),
        }
    }

    fn process(&self, out: &mut Families) -> fmt::Result {
        let stats = self.service.store().stats();
        let (claims, claiming) = self.service.take_latency();
        let dispatching = gauge(self.service.is_dispatching().into());
        out.one("dispatching", "Whether this process may send", dispatching)?;
        let (commits, failures) = (counter(stats.commits), counter(stats.failures));
        out.one("database_commits", "Transactions committed", commits)?;
        out.one("database_failures", "Writes that failed", failures)?;
        let dropped = counter(logging::dropped_lines());
        out.one(
            "log_lines_dropped",
            "Lines that standard error did not take",
            dropped,
        )?;
        let suppressed = counter(logging::suppressed_lines());
        out.one(
            "log_lines_suppressed",
            "Lines beyond the log's rate",
            suppressed,
        )?;
        let process = self.service.process();
        let has_failed = gauge(process.has_reload_failed.load(Ordering::Relaxed).into());
        out.one(
            "reload_failed",
            "Whether the last reload was refused",
            has_failed,
        )?;
        let answers = process.http_answers().clone();
        let answers = Vec::from_iter(answers.iter().map(|(status, n)| (status.to_string(), *n)));
        let answers = answers
            .iter()
            .map(|(status, n)| (vec![("status", &**status)], counter(*n)));
        out.family("http_answers", "HTTP requests answered", answers)?;
        let sent = by_priority(process.until_sent.0.clone());
        out.family(
            "time_to_gateway_seconds",
            "From a request until it is sent",
            sent,
        )?;
        let reported = by_priority(process.until_reported.0.clone());
        out.family(
            "time_to_report_seconds",
            "From a request until its final report",
            reported,
        )?;
        let tables = self.service.intake().tables_up();
        let tables = tables.map(|(name, is_up)| (vec![("intake", name)], gauge(is_up.into())));
        out.family("intake_up", "Whether a table on MySQL can be used", tables)?;
        out.one("claims", "Fetches of messages to send", counter(claims))?;
        let seconds = ConstCounter::new(claiming.as_secs_f64());
        out.one("claim_seconds", "Time spent on those fetches", seconds)
    }

    fn accounts(&self, out: &mut Families) -> fmt::Result {
        let (settings, records) = (self.service.settings(), self.service.records());
        let (mut messages, mut used, mut limits) = (Vec::new(), Vec::new(), Vec::new());
        for (name, account) in &settings.accounts {
            let labels = |label, value| vec![("account", name.as_str()), (label, value)];
            let filter = Filter {
                account: AccountFilter::Only(Some(name.clone())),
                ..Filter::default()
            };
            for (status, n) in records.counts(&filter).iter().flat_map(|it| it.iter()) {
                messages.push((labels("status", status.as_str()), gauge(n)));
            }
            for quota in records
                .quotas(account, &settings.timezone)
                .into_iter()
                .flatten()
            {
                let labels = labels("period", quota.period);
                limits.extend(quota.limit.map(|it| (labels.clone(), gauge(it.into()))));
                used.push((labels, gauge(quota.used)));
            }
        }
        out.family("account_messages", "An account's messages stored", messages)?;
        out.family(
            "account_parts_used",
            "Parts that count today, or this month",
            used,
        )?;
        out.family("account_parts_quota", "Parts that it may use", limits)
    }

    /// What cannot be read is left out, so that the rest is still seen during an outage.
    fn database(&self, out: &mut Families) -> fmt::Result {
        let up = self.service.store().check().is_ok();
        out.one("database_up", "Whether it takes writes", gauge(up.into()))?;
        if !up {
            return Ok(());
        }
        if let Ok(counts) = self.service.records().counts(&Filter::default()) {
            let sample = |(status, n): (Status, _)| (vec![("status", status.as_str())], gauge(n));
            out.family("messages", "Messages stored", counts.iter().map(sample))?;
        }
        self.accounts(out)?;
        if let Ok(ages) = self.service.records().oldest_waiting() {
            let ages = by_priority(ages.map(|age| ConstGauge::new(age.as_secs_f64())));
            out.family(
                "oldest_waiting_seconds",
                "How long a message has waited",
                ages,
            )?;
        }
        if let Ok(pause) = self.service.pause_of_all() {
            let paused = gauge(pause.is_some().into());
            out.one("paused", "Whether all sending is paused", paused)?;
        }
        if let Ok(events) = self.service.store().read(webhook::count_waiting) {
            let waiting = gauge(events);
            out.one("webhooks_waiting", "Events not yet delivered", waiting)?;
        }
        self.service
            .gateways()
            .map_or(Ok(()), |all| gateways(&all, out))
    }
}

fn gateways(all: &[GatewayStatus], out: &mut Families) -> fmt::Result {
    let is_up = |it: &GatewayStatus| matches!(it.state, GatewayState::Up | GatewayState::Throttled);
    let up = each(all, |it| gauge(is_up(it).into()));
    out.family("gateway_up", "Whether this process is logged in", up)?;
    let paused = each(all, |it| gauge(it.paused.into()));
    out.family("gateway_paused", "Whether it is paused", paused)?;
    let window = each(all, |it| gauge(it.window as u64));
    out.family("gateway_window", "Parts that may await an answer", window)?;
    let awaited = each(all, |it| gauge(it.in_flight as u64));
    out.family("gateway_in_flight", "Parts that await an answer", awaited)?;
    let reports = each(all, |it| counter(it.reports));
    out.family("gateway_reports", "Delivery reports received", reports)?;
    let inbound = each(all, |it| counter(it.inbound));
    out.family("gateway_inbound", "Inbound parts received", inbound)?;
    let parts = all.iter().flat_map(|it| {
        let outcomes = [
            ("accepted", it.accepted),
            ("refused", it.refused),
            ("throttled", it.throttled),
            ("unanswered", it.unanswered),
        ];
        outcomes.map(|(outcome, count)| {
            let labels = vec![("gateway", it.name.as_str()), ("outcome", outcome)];
            (labels, counter(count))
        })
    });
    out.family("gateway_parts", "Parts written, by outcome", parts)
}

/// A sample for each gateway.
fn each<M>(
    all: &[GatewayStatus],
    metric: impl Fn(&GatewayStatus) -> M,
) -> impl Iterator<Item = (Labels<'_>, M)> {
    all.iter()
        .map(move |it| (vec![("gateway", it.name.as_str())], metric(it)))
}

fn by_priority<M>(metrics: [M; 3]) -> impl Iterator<Item = (Labels<'static>, M)> {
    let labels = Priority::ALL.map(|it| vec![("priority", it.as_str())]);
    labels.into_iter().zip(metrics)
}

fn gauge(value: u64) -> ConstGauge<u64> {
    ConstGauge::new(value)
}

fn counter(value: u64) -> ConstCounter<u64> {
    ConstCounter::new(value)
}

impl Collector for Metrics {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut out = Families(encoder);
        let latest = Self::new(&self.service.latest());
        latest.process(&mut out)?;
        latest.database(&mut out)
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}

struct Families<'a>(DescriptorEncoder<'a>);

impl Families<'_> {
    fn one(&mut self, name: &str, help: &str, metric: impl EncodeMetric) -> fmt::Result {
        self.family(name, help, [(Labels::new(), metric)])
    }

    fn family<'a>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<'a>, impl EncodeMetric)>,
    ) -> fmt::Result {
        let mut samples = samples.into_iter().peekable();
        let Some(kind) = samples.peek().map(|(_, metric)| metric.metric_type()) else {
            return Ok(());
        };
        let name = format!("shiftwork_sms_{name}");
        let mut family = self
            .0
            .encode_descriptor(&name, &format!("{help}."), None, kind)?;
        samples.try_for_each(|(labels, metric)| metric.encode(family.encode_family(&labels)?))
    }
}
