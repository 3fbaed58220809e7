//! The service's part of `/metrics`. No label holds a number or a text that users sent.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use shiftwork_outbox::Outbox;

use crate::records::{Filter, Records};
use crate::service::{GatewayState, GatewayStatus, Service, Target};
use crate::webhook;

pub(super) struct Metrics {
    service: Service,
    outbox: Outbox,
}

type Labels<'a> = Vec<(&'static str, &'a str)>;

impl Metrics {
    pub(super) fn new(service: &Service, outbox: &Outbox) -> Self {
        Self {
            service: service.clone(),
            outbox: outbox.clone(),
        }
    }

    fn process(&self, out: &mut Families) -> fmt::Result {
        let stats = self.service.store().stats();
        let (claims, claiming) = self.service.take_latency();
        let dispatching = u64::from(self.service.is_dispatching());
        out.gauge(
            "dispatching",
            "Whether this process may send",
            [(vec![], dispatching)],
        )?;
        out.counter(
            "database_commits",
            "Transactions committed",
            [(vec![], stats.commits)],
        )?;
        out.counter(
            "database_failures",
            "Writes that failed",
            [(vec![], stats.failures)],
        )?;
        out.counter(
            "claims",
            "Times that messages were fetched to be sent",
            [(vec![], claims)],
        )?;
        let seconds = [(vec![], ConstCounter::new(claiming.as_secs_f64()))];
        out.family("claim_seconds", "Time spent fetching them", seconds)
    }

    /// What cannot be read is left out, so that the rest is still seen during an outage.
    fn database(&self, out: &mut Families) -> fmt::Result {
        let store = self.service.store();
        let up = store.check().is_ok();
        out.gauge(
            "database_up",
            "Whether the database takes writes",
            [(vec![], up.into())],
        )?;
        if !up {
            return Ok(());
        }
        if let Ok(counts) = Records::new(store.clone()).counts(&Filter::default()) {
            let counts = counts
                .iter()
                .map(|(status, count)| (vec![("status", status.as_str())], count));
            out.gauge("messages", "Messages stored, by status", counts)?;
        }
        if let Ok(pauses) = self.service.pauses() {
            let paused = pauses.iter().any(|pause| pause.target == Target::Service);
            out.gauge(
                "paused",
                "Whether all sending is paused",
                [(vec![], paused.into())],
            )?;
        }
        if let Ok(events) = self.outbox.counts(webhook::TOPIC) {
            let waiting = events.scheduled + events.queued + events.sending;
            out.gauge(
                "webhooks_waiting",
                "Events not yet delivered",
                [(vec![], waiting)],
            )?;
        }
        self.service
            .gateways()
            .map_or(Ok(()), |all| gateways(&all, out))
    }
}

fn gateways(all: &[GatewayStatus], out: &mut Families) -> fmt::Result {
    let each = |value: fn(&GatewayStatus) -> u64| {
        all.iter()
            .map(move |gateway| (vec![("gateway", gateway.name.as_str())], value(gateway)))
    };
    let up = each(|it| matches!(it.state, GatewayState::Up | GatewayState::Throttled).into());
    out.gauge("gateway_up", "Whether this process is logged in", up)?;
    out.gauge(
        "gateway_paused",
        "Whether it is paused",
        each(|it| it.paused.into()),
    )?;
    out.gauge(
        "gateway_window",
        "Parts that may await an answer",
        each(|it| it.window as u64),
    )?;
    out.gauge(
        "gateway_in_flight",
        "Parts that await an answer",
        each(|it| it.in_flight as u64),
    )?;
    out.counter(
        "gateway_reports",
        "Delivery reports received",
        each(|it| it.reports),
    )?;
    out.counter(
        "gateway_inbound",
        "Inbound parts received",
        each(|it| it.inbound),
    )?;
    let parts = all.iter().flat_map(|it| {
        let outcomes = [
            ("accepted", it.accepted),
            ("refused", it.refused),
            ("throttled", it.throttled),
            ("unanswered", it.unanswered),
        ];
        outcomes.map(|(outcome, count)| {
            (
                vec![("gateway", it.name.as_str()), ("outcome", outcome)],
                count,
            )
        })
    });
    out.counter("gateway_parts", "Parts written, by outcome", parts)
}

impl Collector for Metrics {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut out = Families(encoder);
        self.process(&mut out)?;
        self.database(&mut out)
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}

struct Families<'a>(DescriptorEncoder<'a>);

impl Families<'_> {
    fn gauge<'a>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<'a>, u64)>,
    ) -> fmt::Result {
        self.family(
            name,
            help,
            samples
                .into_iter()
                .map(|(labels, value)| (labels, ConstGauge::new(value))),
        )
    }

    fn counter<'a>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<'a>, u64)>,
    ) -> fmt::Result {
        self.family(
            name,
            help,
            samples
                .into_iter()
                .map(|(labels, value)| (labels, ConstCounter::new(value))),
        )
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
