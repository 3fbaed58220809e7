//! Keeps file descriptors for the gateways and the database, which HTTP clients then cannot take.

use shiftwork_console::seam::Limits;

use crate::settings::Settings;

/// For the database's connections, at up to four descriptors for each thread that may read, and
/// for webhooks, name look-ups and lock files.
const RESERVED: usize = 256;
/// A gateway's thread reads the database too.
const RESERVED_FOR_A_GATEWAY: usize = 4;
/// A link that reconnects may look up a name, or still be closing its last socket.
const RESERVED_FOR_A_LINK: usize = 2;

/// Raises the process's limit as far as is needed and allowed, and gives HTTP what is left of it.
pub(super) fn http_limits(settings: &Settings) -> std::io::Result<Limits> {
    let gateways = settings.gateways.iter();
    let for_gateways =
        gateways.map(|it| RESERVED_FOR_A_GATEWAY + RESERVED_FOR_A_LINK * it.connections);
    let reserved = RESERVED + for_gateways.sum::<usize>();
    let mut limits = Limits::default();
    let wanted = reserved + limits.connections;
    let allowed = rlimit::increase_nofile_limit(wanted as u64)?.min(wanted as u64) as usize;
    if allowed < wanted {
        // Under a limit too low for the whole reserve, a service must still be reachable.
        limits.connections = allowed
            .saturating_sub(reserved)
            .max(allowed / 8)
            .min(limits.connections);
        tracing::warn!(
            "only {allowed} files may be open, so HTTP gets {} connections at once; \
             raise the limit to {wanted}",
            limits.connections
        );
    }
    Ok(limits)
}
