//! Where a cluster learns of providers.

use std::fmt;
use std::sync::{Arc, Weak};

use super::route::Route;
use crate::provider::Provider;
use crate::target::ServiceKey;

/// A source of providers of your own, for [`Cluster::from_directory`](crate::Cluster::from_directory).
/// Any `Fn(Subscription)` is one.
///
/// ```
/// use shiftwork_dubbo::{Cluster, Subscription};
///
/// let cluster = Cluster::from_directory(|subscription: Subscription| {
///     // Keep the subscription, and update it again whenever the list changes.
///     let interface = subscription.interface();
///     subscription.update([format!("dubbo://127.0.0.1:20880/{interface}?weight=50")]);
/// })?;
/// # Ok::<(), shiftwork_dubbo::Error>(())
/// ```
pub trait Directory: Send + Sync + 'static {
    /// Begins to follow one service. It is called once for each interface, version and group, by the
    /// first call to that service, so it should leave slow work to another thread.
    ///
    /// Calls wait, within their deadlines, until the subscription is first updated or failed.
    fn subscribe(&self, subscription: Subscription);
}

impl<F: Fn(Subscription) + Send + Sync + 'static> Directory for F {
    fn subscribe(&self, subscription: Subscription) {
        self(subscription);
    }
}

/// The way for a [`Directory`] to tell a cluster of one service's providers, from any thread.
///
/// Dropping it leaves the last list in force.
#[derive(Clone)]
pub struct Subscription {
    key: ServiceKey,
    route: Weak<Route>,
}

impl Subscription {
    pub(super) fn to(route: &Arc<Route>) -> Self {
        Self {
            key: route.key.clone(),
            route: Arc::downgrade(route),
        }
    }

    /// The full name of the Java interface.
    pub fn interface(&self) -> &str {
        &self.key.interface
    }

    /// The version that the service asks for.
    pub fn version(&self) -> Option<&str> {
        self.key.version.as_deref()
    }

    /// The group that the service asks for.
    pub fn group(&self) -> Option<&str> {
        self.key.group.as_deref()
    }

    /// Replaces the list. Each item is a provider's URL, or a `host:port` that has the service.
    ///
    /// URLs of other versions and groups, and any that cannot be used, are passed over.
    pub fn update(&self, providers: impl IntoIterator<Item = impl AsRef<str>>) {
        if let Some(route) = self.route.upgrade() {
            route.update(
                providers
                    .into_iter()
                    .map(|url| Provider::parse(url.as_ref())),
            );
        }
    }

    /// Says that the list cannot be had at present. Calls go on with the last one.
    ///
    /// The providers in that list also stay for a minute after the next update, whether it has them or
    /// not, as they may need to register again.
    pub fn fail(&self, reason: impl fmt::Display) {
        if let Some(route) = self.route.upgrade() {
            route.fail(reason.to_string());
        }
    }

    /// Whether the cluster and its services are gone, so that updates are of no more use.
    pub fn is_closed(&self) -> bool {
        self.route.strong_count() == 0
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Subscription({})", self.key)
    }
}
