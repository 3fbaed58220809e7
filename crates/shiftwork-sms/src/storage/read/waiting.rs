//! Why a message has not gone yet. It is worked out when the message is read, so a pause or an
//! outage changes no message's row.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use shiftwork_store::{Result, Row, Tx, params};
use utoipa::ToSchema;

use super::Message;
use crate::message::{CampaignId, Status};
use crate::routing::{self, Availability, Choices};
use crate::settings::{Gateway, Priority, Settings};
use crate::storage::write::pauses::{self, GatewayPauses, Target};
use crate::storage::write::{outages, time};

const FACTS: &str = "
SELECT id, recipient, due_at, refusal_run IS NOT NULL, evidence_deadline IS NOT NULL,
    EXISTS (SELECT 1 FROM sms_write
            WHERE message = id AND outcome = 'accepted' AND former_parts IS NULL)
FROM sms_message WHERE id = ANY($1)";

/// What a message is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WaitingFor {
    /// The settings have no gateway for it.
    Route,
    /// It is paused, or its campaign, its gateways or the service are.
    Pause,
    /// Its `send_at`.
    Time,
    /// Its priority's sending hours.
    Hours,
    /// Its next attempt, or its revival.
    Retry,
    /// Every gateway that could take it now is down, throttling or failing.
    Gateway,
    /// Its gateway refused it. It is held until it is known whether the message is at fault, or the
    /// account at the carrier.
    Refusal,
    /// A late answer or a report, for a write that got no answer.
    Evidence,
    /// Its outcome is unknown, and it goes again only if it is retried.
    Operator,
}

impl WaitingFor {
    /// What the clock alone says of a message that is queued.
    pub(super) fn by_the_clock(
        status: Status,
        priority: Priority,
        settings: &Settings,
        now: Timestamp,
    ) -> Option<Self> {
        match status {
            Status::Scheduled => Some(Self::Time),
            _ => (!routing::is_in_hours(settings, priority, now.as_millisecond()))
                .then_some(Self::Hours),
        }
    }
}

/// What may hold any message up.
struct Obstacles<'a> {
    settings: &'a Settings,
    now: i64,
    pauses: GatewayPauses,
    paused_campaigns: Vec<Target>,
    availability: Availability,
}

/// Fills in `waiting_for`. It reads nothing if none of the messages waits.
pub(super) fn explain(tx: &mut Tx, settings: &Settings, messages: &mut [Message]) -> Result<()> {
    let waits = |it: &&mut Message| it.finished_at.is_none() && it.status != Status::Sending;
    let waiting = messages.iter_mut().filter(waits);
    let mut waiting = BTreeMap::from_iter(waiting.map(|it| (it.id.0, it)));
    if waiting.is_empty() {
        return Ok(());
    }
    let facts = tx.send(FACTS, params![&Vec::from_iter(waiting.keys().copied())])?;
    let asked = pauses::ask_of_gateways(tx)?;
    let campaigns = Vec::from_iter(waiting.values().filter_map(|it| campaign(it)));
    let mut obstacles = Obstacles {
        settings,
        now: tx.now(),
        paused_campaigns: pauses::among(tx, &campaigns)?,
        pauses: GatewayPauses::receive(tx, asked)?,
        availability: Availability::default(),
    };
    let outages = BTreeMap::from_iter(outages::all(tx)?);
    for gateway in &settings.gateways {
        let out_for = outages.get(&gateway.name).copied();
        if let Some(time) = out_for.max(obstacles.pauses.paused_for(gateway)) {
            obstacles.availability.note_unable(gateway, time);
        }
    }
    for row in tx.receive(facts)? {
        if let Some(message) = waiting.get_mut(&row.get(0)?) {
            message.waiting_for = obstacles.first_in_the_way(message, &row)?;
        }
    }
    Ok(())
}

impl Obstacles<'_> {
    fn first_in_the_way(&self, message: &Message, facts: &Row) -> Result<Option<WaitingFor>> {
        let Self { settings, now, .. } = *self;
        let (to, due_at): (String, i64) = (facts.get(1)?, facts.get(2)?);
        let (is_held, awaits_evidence, is_pinned): (bool, bool, bool) =
            (facts.get(3)?, facts.get(4)?, facts.get(5)?);

        let own = message.gateway.as_ref().and_then(|it| settings.gateway(it));
        let mut takers = Vec::from_iter(own);
        if !is_pinned {
            let account = settings.account(message.account.as_deref());
            takers.extend(
                Choices::of(settings, &to, message.priority, account).takers(&self.availability),
            );
        }
        let is_paused = |gateway: &&Gateway| self.pauses.paused_for(gateway).is_some();
        let in_paused_campaign = campaign(message)
            .is_some_and(|it| self.paused_campaigns.contains(&Target::Campaign(it)));
        let by_the_clock =
            WaitingFor::by_the_clock(message.status, message.priority, settings, time(now));

        Ok(Some(match by_the_clock {
            // A gateway that has been removed brings no evidence, and its wait does not run out.
            _ if message.status == Status::Unknown && awaits_evidence && own.is_some() => {
                WaitingFor::Evidence
            }
            _ if message.status == Status::Unknown => WaitingFor::Operator,
            _ if is_held => WaitingFor::Refusal,
            _ if takers.is_empty() => WaitingFor::Route,
            _ if message.paused || in_paused_campaign || self.pauses.is_service_paused() => {
                WaitingFor::Pause
            }
            Some(reason) => reason,
            None if due_at > now => WaitingFor::Retry,
            None if takers.iter().all(is_paused) => WaitingFor::Pause,
            None if takers.iter().any(|it| self.availability.is_able(it)) => return Ok(None),
            None => WaitingFor::Gateway,
        }))
    }
}

fn campaign(message: &Message) -> Option<CampaignId> {
    let name = message.campaign.as_ref()?;
    Some(CampaignId::new(message.account.as_deref(), name))
}
