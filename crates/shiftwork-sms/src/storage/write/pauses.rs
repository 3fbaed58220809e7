//! What is paused, and why. A pause is a row, so it holds on every node and across restarts.

use std::time::Duration;

use shiftwork_outbox::seam;
use shiftwork_store::{Reply, Result, Row, Tx, params};

use super::TOPIC;
use crate::message::CampaignId;
use crate::settings::Gateway;

/// For the outbox's engine, to which a campaign is a group. It is held while it is paused, and
/// while it is being canceled.
pub(crate) const CAMPAIGN_IS_HELD: &str = "(
    EXISTS (SELECT 1 FROM sms_pause WHERE kind = 'campaign' AND name = head.group_name) OR
    EXISTS (SELECT 1 FROM sms_campaign WHERE key = head.group_name AND cancel_through IS NOT NULL))";

/// What can be paused as a whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Service,
    Gateway(String),
    Campaign(CampaignId),
}

#[derive(Clone, Debug)]
pub(crate) struct Pause {
    pub(crate) target: Target,
    pub(crate) reason: String,
}

/// The pauses on gateways and on the service, each with how long it has lasted.
pub(crate) struct GatewayPauses(Vec<(Target, Duration)>);

impl GatewayPauses {
    /// Takes the reply of [`ask_of_gateways`].
    pub(crate) fn receive(tx: &mut Tx, reply: Reply) -> Result<Self> {
        let now = tx.now();
        let pauses = tx.receive_map(reply, |row| {
            let lasted = Duration::from_millis(now.abs_diff(row.get(2)?));
            Ok((Target::read(row)?, lasted))
        });
        pauses.map(Self)
    }

    /// For how long the gateway itself has been paused, if it is.
    pub(crate) fn paused_for(&self, gateway: &Gateway) -> Option<Duration> {
        let is_meant = |it: &Target| matches!(it, Target::Gateway(name) if *name == gateway.name);
        self.0.iter().find(|it| is_meant(&it.0)).map(|it| it.1)
    }

    pub(crate) fn is_service_paused(&self) -> bool {
        self.0.iter().any(|it| it.0 == Target::Service)
    }

    /// Whether the gateway is to be given nothing.
    pub(crate) fn stop(&self, gateway: &Gateway) -> bool {
        self.is_service_paused() || self.paused_for(gateway).is_some()
    }
}

impl Pause {
    fn read(row: &Row) -> Result<Self> {
        let (target, reason) = (Target::read(row)?, row.get(2)?);
        Ok(Self { target, reason })
    }
}

impl Target {
    /// Reads a row that begins with a pause's kind and name.
    fn read(row: &Row) -> Result<Self> {
        Ok(match row.get::<String>(0)?.as_str() {
            "gateway" => Self::Gateway(row.get(1)?),
            "campaign" => Self::Campaign(CampaignId::from_key(&row.get::<String>(1)?)),
            _ => Self::Service,
        })
    }

    fn key(&self) -> (&str, String) {
        match self {
            Self::Service => ("service", String::new()),
            Self::Gateway(name) => ("gateway", name.clone()),
            Self::Campaign(campaign) => ("campaign", campaign.key()),
        }
    }
}

/// Pauses `target`. One that is paused already keeps its reason.
pub(crate) fn set(tx: &mut Tx, target: &Target, reason: &str) -> Result<()> {
    let (kind, name) = target.key();
    let insert = "INSERT INTO sms_pause (kind, name, reason, paused_at) VALUES ($1, $2, $3, $4)
                  ON CONFLICT (kind, name) DO NOTHING";
    tx.send(insert, params![kind, &name, reason, tx.now()])
        .map(drop)
}

pub(crate) fn lift(tx: &mut Tx, target: &Target) -> Result<()> {
    let (kind, name) = target.key();
    tx.send(
        "DELETE FROM sms_pause WHERE kind = $1 AND name = $2",
        params![kind, &name],
    )?;
    tx.notify(TOPIC);
    match target {
        Target::Campaign(_) => seam::release_group(tx, TOPIC, &name),
        Target::Service | Target::Gateway(_) => Ok(()),
    }
}

/// Asks for the [`GatewayPauses`].
pub(crate) fn ask_of_gateways(tx: &mut Tx) -> Result<Reply> {
    let select = "SELECT kind, name, paused_at FROM sms_pause WHERE kind IN ('gateway', 'service')";
    tx.send(select, params![])
}

/// Those of the `campaigns` that are paused.
pub(crate) fn among(tx: &mut Tx, campaigns: &[CampaignId]) -> Result<Vec<Target>> {
    let select = "SELECT kind, name FROM sms_pause WHERE kind = 'campaign' AND name = ANY($1)";
    let keys = Vec::from_iter(campaigns.iter().map(CampaignId::key));
    tx.query_map(select, params![&keys], Target::read)
}

pub(crate) fn all(tx: &mut Tx) -> Result<Vec<Pause>> {
    let select = "SELECT kind, name, reason FROM sms_pause ORDER BY paused_at";
    tx.query_map(select, params![], Pause::read)
}

/// The pauses on a gateway, on everything, and on one `campaign`, however many others are paused.
pub(crate) fn affecting(tx: &mut Tx, campaign: Option<&CampaignId>) -> Result<Vec<Pause>> {
    let select = "SELECT kind, name, reason FROM sms_pause
                  WHERE kind IN ('gateway', 'service') OR (kind = 'campaign' AND name = $1)
                  ORDER BY paused_at";
    let key = campaign.map(CampaignId::key);
    tx.query_map(select, params![key.as_ref()], Pause::read)
}
