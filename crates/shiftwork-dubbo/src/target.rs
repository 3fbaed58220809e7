//! The service that a call is for, and the parts of a request's body that say so.

use std::time::Duration;

use crate::balance::Balance;
use crate::hessian::Encoder;
use crate::provider::{NO_VERSION, Provider};

/// Providers attach values to their replies only for consumers of this version or later.
const PROTOCOL_VERSION: &str = "2.0.2";

/// An interface, in a version and a group. Among many providers, `*` stands for any version or group,
/// and `a,b` for either group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ServiceKey {
    pub(crate) interface: String,
    pub(crate) version: Option<String>,
    pub(crate) group: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Target {
    pub(crate) key: ServiceKey,
    pub(crate) timeout: Option<Duration>,
    pub(crate) generic: bool,
    pub(crate) attachments: Vec<(String, String)>,
    pub(crate) retries: u32,
    pub(crate) balance: Option<Balance>,
}

impl ServiceKey {
    pub(crate) fn has_version(&self, version: Option<&str>) -> bool {
        let wanted = self.version.as_deref().filter(|&it| it != NO_VERSION);
        wanted == Some("*") || wanted == version
    }

    pub(crate) fn has_group(&self, group: Option<&str>) -> bool {
        match self.group.as_deref() {
            Some(wanted) => wanted == "*" || wanted.split(',').any(|it| Some(it.trim()) == group),
            None => group.is_none(),
        }
    }
}

/// As Dubbo's logs have it: `group/interface:version`.
impl std::fmt::Display for ServiceKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (self.group.iter()).try_for_each(|group| write!(f, "{group}/"))?;
        f.write_str(&self.interface)?;
        (self.version.iter()).try_for_each(|version| write!(f, ":{version}"))
    }
}

impl Target {
    /// The tag of the providers that the calls should go to, such as those of a canary release.
    pub(crate) fn tag(&self) -> Option<&str> {
        let tag = self.attachments.iter().find(|(key, _)| key == "dubbo.tag");
        tag.map(|(_, tag)| tag.as_str())
    }

    /// A whole body, around the encoded method and arguments in `call`.
    ///
    /// What comes before and after them neither refers to them nor takes a number that they could
    /// refer to, so one `call` suits every provider.
    pub(crate) fn body(
        &self,
        call: &[u8],
        provider: Option<&Provider>,
        timeout: Duration,
    ) -> Vec<u8> {
        let ServiceKey {
            interface,
            version,
            group,
        } = &self.key;
        let path = provider
            .and_then(|it| it.path.as_deref())
            .unwrap_or(interface);
        let version = settle(version, provider.map(|it| &it.version)).unwrap_or(NO_VERSION);
        let group = settle(group, provider.map(|it| &it.group));
        let token = provider.and_then(|it| it.token.as_deref());

        let mut body = Encoder::after(Vec::with_capacity(call.len() + 3 * path.len() + 128));
        for text in [PROTOCOL_VERSION, path, version] {
            body.string(text);
        }
        let mut body = body.finish();
        body.extend_from_slice(call);

        // The provider parses the timeout as an int. Of two entries with one key it keeps the later,
        // so an attachment cannot send the call to another service.
        let millis = timeout.as_millis().clamp(1, i32::MAX as u128) as i32;
        let millis = millis.to_string();
        let ours = [
            ("path", path),
            ("interface", interface),
            ("version", version),
            ("timeout", &millis),
        ];
        let theirs = self.attachments.iter();
        let mut body = Encoder::after(body);
        body.strings(
            (token.map(|token| ("token", token)).into_iter())
                .chain(theirs.map(|(key, value)| (key.as_str(), value.as_str())))
                .chain(ours)
                .chain(group.map(|group| ("group", group)))
                .chain(self.generic.then_some(("generic", "true"))),
        );
        body.finish()
    }
}

/// The version or group to ask for: the service's if that names just one, or else the provider's.
fn settle<'a>(wanted: &'a Option<String>, offered: Option<&'a Option<String>>) -> Option<&'a str> {
    match (wanted, offered) {
        (Some(one), _) if !one.contains(['*', ',']) => Some(one),
        (_, Some(offered)) => offered.as_deref(),
        (wanted, None) => wanted.as_deref(),
    }
}
