//! Finds out whether commits are stuck, waiting for a synchronous standby that is away.
//!
//! The backend of such a commit stays when its client gives up, so a writer that just connected
//! again and wrote would use up the server's connections. Cancelling the wait would not do either:
//! the commit would then pass for safe, though no standby has it.

use std::time::Duration;

use tokio_postgres::{Client, Error, SimpleQueryMessage};

/// Well above what [`is_away`] takes, if the server answers.
pub(super) const LIMIT: Duration = Duration::from_secs(10);

const LOOKS: usize = 16;
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Any role can see what its own backends wait for. A client waits longer than this for a commit.
const STUCK: &str = "
    SELECT 1 FROM pg_stat_activity
    WHERE wait_event = 'SyncRep' AND query_start < now() - interval '5 seconds'
        AND datname = current_database() AND usename = session_user
    LIMIT 1";

/// It waits a few seconds for the standby, so that a writer's retries do not each need a login.
pub(super) async fn is_away(client: &Client) -> Result<bool, Error> {
    for _ in 0..LOOKS {
        let answers = match client.simple_query(STUCK).await {
            // The view may have been closed to this role, which must not keep it from writing.
            Err(error) if error.as_db_error().is_some() => return Ok(false),
            answers => answers?,
        };
        if !(answers.iter()).any(|answer| matches!(answer, SimpleQueryMessage::Row(_))) {
            return Ok(false);
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
    Ok(true)
}
