//! What is paused, and why. A pause is a row, so it holds on every node and across restarts.

use shiftwork_store::{Result, Tx, params};

/// What can be paused as a whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Service,
    Gateway(String),
    Campaign(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Pause {
    pub(crate) target: Target,
    pub(crate) reason: String,
}

impl Target {
    fn key(&self) -> (&str, &str) {
        match self {
            Self::Service => ("service", ""),
            Self::Gateway(name) => ("gateway", name),
            Self::Campaign(name) => ("campaign", name),
        }
    }
}

/// Pauses `target`. One that is paused already keeps its reason.
pub(crate) fn set(tx: &mut Tx, target: &Target, reason: &str) -> Result<()> {
    // With the lock, no turn that missed the pause can commit after it.
    tx.lock(super::TOPIC)?;
    let (scope, name) = target.key();
    let insert = "INSERT INTO sms_pause (scope, name, reason, paused_at) VALUES ($1, $2, $3, $4)
                  ON CONFLICT (scope, name) DO NOTHING";
    tx.execute(insert, params![scope, name, reason, tx.now()])
        .map(drop)
}

pub(crate) fn lift(tx: &mut Tx, target: &Target) -> Result<()> {
    tx.lock(super::TOPIC)?;
    let (scope, name) = target.key();
    let delete = "DELETE FROM sms_pause WHERE scope = $1 AND name = $2";
    tx.execute(delete, params![scope, name])?;
    super::wake_lanes(tx);
    Ok(())
}

pub(crate) fn all(tx: &mut Tx) -> Result<Vec<Pause>> {
    let select = "SELECT scope, name, reason FROM sms_pause ORDER BY paused_at";
    tx.query_map(select, params![], |row| {
        let target = match row.get::<String>(0)?.as_str() {
            "gateway" => Target::Gateway(row.get(1)?),
            "campaign" => Target::Campaign(row.get(1)?),
            _ => Target::Service,
        };
        Ok(Pause {
            target,
            reason: row.get(2)?,
        })
    })
}
