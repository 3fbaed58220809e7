//! Brings one owner's tables up to date.

use crate::error::{Error, ErrorKind, Result};
use crate::params;
use crate::tx::Tx;

/// Is given the stored version before a migration, and may refuse it.
pub(crate) type Guard = dyn Fn(&mut Tx<'_>, usize) -> Result<()> + Send + Sync;

/// Whether the owner's schema is at `version`. A later one is an error.
pub(crate) fn is_current(tx: &mut Tx<'_>, owner: &str, version: usize) -> Result<bool> {
    Ok(stored_version(tx, owner, version)? == version)
}

/// Runs the steps that are missing. Returns false if another process is migrating just now.
pub(crate) fn try_upgrade(
    tx: &mut Tx<'_>,
    owner: &str,
    steps: &[String],
    guard: &Guard,
) -> Result<bool> {
    if !tx.try_lock("shiftwork migrations")? {
        return Ok(false);
    }
    tx.script(
        "CREATE TABLE IF NOT EXISTS shiftwork_versions (
             owner TEXT PRIMARY KEY,
             version BIGINT NOT NULL
         )",
    )?;
    let stored = stored_version(tx, owner, steps.len())?;
    guard(tx, stored)?;
    for step in &steps[stored..] {
        tx.script(step)?;
    }
    tx.execute(
        "INSERT INTO shiftwork_versions (owner, version) VALUES ($1, $2)
         ON CONFLICT (owner) DO UPDATE SET version = excluded.version",
        params![owner, steps.len()],
    )?;
    Ok(true)
}

fn stored_version(tx: &mut Tx<'_>, owner: &str, known: usize) -> Result<usize> {
    let has_versions = "
        --sqlite SELECT count(*) FROM sqlite_schema WHERE name = 'shiftwork_versions'
        --postgres SELECT to_regclass('shiftwork_versions') IS NOT NULL
    ";
    if !tx.query_one(has_versions, params![])?.get::<bool>(0)? {
        return Ok(0);
    }
    let sql = "SELECT coalesce(max(version), 0) FROM shiftwork_versions WHERE owner = $1";
    let stored: usize = tx.query_one(sql, params![owner])?.get(0)?;
    if stored > known {
        let problem = format!(
            "the database is from a newer version of Shiftwork: its {owner} schema is at version \
             {stored}, and this program knows up to {known}; upgrade the program"
        );
        return Err(Error::new(ErrorKind::TooNew, problem));
    }
    Ok(stored)
}
