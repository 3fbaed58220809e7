//! What a provider's URL says about the service that it exports.

use std::collections::HashMap;
use std::fmt;
use std::time::{Duration, SystemTime};

use crate::balance::Balance;
use crate::url::{self, Url};

const WEIGHT: i32 = 100;
const WARM_UP: Duration = Duration::from_secs(600);
/// What a request carries for a service with no version.
pub(crate) const NO_VERSION: &str = "0.0.0";

pub(crate) struct Provider {
    pub(crate) address: String,
    /// `None` for a bare address.
    pub(crate) interface: Option<String>,
    /// The name that requests bear: the interface's, unless the provider has a context path.
    pub(crate) path: Option<String>,
    pub(crate) version: Option<String>,
    pub(crate) group: Option<String>,
    pub(crate) token: Option<String>,
    pub(crate) tag: Option<String>,
    pub(crate) balance: Option<Balance>,
    pub(crate) needs_tls: bool,
    pub(crate) started: Option<SystemTime>,
    pub(crate) weight: u32,
    warm_up: Duration,
    timeout: Option<Duration>,
    method_timeouts: HashMap<String, Duration>,
    /// Why it cannot be called, as the rest of a sentence that starts with its address.
    pub(crate) obstacle: Option<String>,
}

impl Provider {
    /// The error is a sentence that names the address.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let url = Url::parse(text);
        if !url::is_host_and_port(&url.hosts) {
            let address = &url.hosts;
            return Err(format!(
                "the address {address:?} is not of the form host:port"
            ));
        }
        Self::read(&url).map_err(|problem| format!("{} {problem}", url.hosts))
    }

    fn read(url: &Url) -> Result<Self, String> {
        let text = |key| url.get(key).map(str::to_owned);
        let mut method_timeouts = HashMap::new();
        for key in url.parameters.keys() {
            if let Some(method) = key.strip_suffix(".timeout")
                && let Ok(Some(timeout)) = url.millis(key)
            {
                method_timeouts.insert(method.to_owned(), timeout);
            }
        }
        let warm_up = url.number::<i32>("warmup")?;
        Ok(Self {
            address: url.hosts.clone(),
            interface: text("interface").or_else(|| url.path.clone()),
            path: url.path.clone(),
            version: text("version").filter(|version| version != NO_VERSION),
            group: text("group"),
            token: text("token"),
            tag: text("dubbo.tag"),
            balance: url.get("loadbalance").and_then(Balance::named),
            needs_tls: url.get("ssl-enabled") == Some("true"),
            started: (url.millis("timestamp")?)
                .and_then(|it| SystemTime::UNIX_EPOCH.checked_add(it)),
            weight: url
                .number("weight")?
                .unwrap_or(WEIGHT)
                .max(0)
                .unsigned_abs(),
            warm_up: warm_up.map_or(WARM_UP, |it| Duration::from_millis(it.max(0) as u64)),
            timeout: url.millis("timeout")?,
            method_timeouts,
            obstacle: obstacle(url),
        })
    }

    pub(crate) fn timeout(&self, method: &str) -> Option<Duration> {
        self.method_timeouts.get(method).copied().or(self.timeout)
    }

    /// The weight, which grows from 1 while a new provider's code is being compiled.
    pub(crate) fn weight_at(&self, now: SystemTime) -> u64 {
        let full = u64::from(self.weight);
        let warmed = match self.started.map(|started| now.duration_since(started)) {
            Some(Ok(uptime)) if uptime < self.warm_up => {
                full * uptime.as_millis() as u64 / self.warm_up.as_millis() as u64
            }
            // Its clock is ahead of ours, so it has only just started.
            Some(Err(_)) => 1,
            _ => full,
        };
        warmed.max(1)
    }

    /// Equal for two registrations of one export, as from before and after a restart.
    pub(crate) fn identity(&self) -> (&str, Option<&str>, Option<&str>) {
        (
            &self.address,
            self.version.as_deref(),
            self.group.as_deref(),
        )
    }
}

fn obstacle(url: &Url) -> Option<String> {
    let mut preferred = url.get("prefer.serialization").unwrap_or("").split(',');
    let is_disabled = match url.get("disabled") {
        Some(disabled) => disabled == "true",
        None => url.get("enabled") == Some("false"),
    };
    match (url.scheme.as_deref(), url.get("serialization")) {
        (Some(scheme), _) if scheme != "dubbo" => {
            Some(format!("speaks the protocol {scheme}, not dubbo"))
        }
        (_, Some(other)) if other != "hessian2" && !preferred.any(|it| it.trim() == "hessian2") => {
            Some(format!("uses the serialization {other}, not hessian2"))
        }
        _ => is_disabled.then(|| "is disabled".to_owned()),
    }
}

/// Leaves out the token.
impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Provider").field(&self.identity()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_weight_grows_through_the_warm_up() {
        let weight = |parameters: &str, seconds: u64| {
            let provider = Provider::parse(&format!("dubbo://h:1/a.S?{parameters}")).unwrap();
            provider.weight_at(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
        };
        let at = [99, 100, 106, 160, 400, 699, 700, 9000];
        let weights = at.map(|seconds| weight("timestamp=100000", seconds));
        assert_eq!(weights, [1, 1, 1, 10, 50, 99, 100, 100]);
        assert_eq!(weight("timestamp=100000&warmup=20000&weight=8", 110), 4);
        assert_eq!(weight("timestamp=100000&warmup=0", 100), 100);
        assert_eq!(weight("default.weight=7", 0), 7);
    }
}
