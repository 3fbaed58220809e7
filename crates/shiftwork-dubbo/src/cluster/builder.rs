//! The public handle on a cluster, and the ways to make one.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_call::{ClientBuilder, Connector};

use super::connections::{Configure, Connections};
use super::directory::{Directory, Subscription};
use super::route::Source;
use super::routes::Routes;
use crate::error::Error;
use crate::protocol::Dubbo;
use crate::provider::Provider;
use crate::registry;
use crate::service::Service;

/// The providers of any number of services, with one connection to each and one I/O thread for all.
///
/// A call that surely did not run on one provider goes to another. One that may have run is not
/// repeated, unless the service has [`retries`](Service::retries).
///
/// ```no_run
/// use shiftwork_dubbo::Cluster;
///
/// let cluster = Cluster::from_registry("zookeeper://127.0.0.1:2181")?;
/// let users = cluster.service("com.example.Users").version("2.0");
/// let name = users.call("nameOf", &["long"], &[7_i64.into()])?;
/// # Ok::<(), shiftwork_dubbo::Error>(())
/// ```
///
/// Making one does not wait for the network: [`Service::wait_connected`] does. It lives for as long
/// as any clone of it or any of its services.
#[derive(Clone, Debug)]
pub struct Cluster(Arc<Routes>);

/// The settings of a [`Cluster`], from [`Cluster::builder`].
///
/// ```
/// use shiftwork_dubbo::Cluster;
///
/// let cluster = Cluster::builder()
///     .connections(|connection| connection.window(200))
///     .direct(["127.0.0.1:20880", "127.0.0.1:20881"])?;
/// # Ok::<(), shiftwork_dubbo::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct ClusterBuilder {
    connector: Option<Connector>,
    use_tls: bool,
    configure: Vec<Box<Configure>>,
}

impl Cluster {
    /// A fixed list. Each item is a provider's URL, or a `host:port` that has every service.
    pub fn direct(providers: impl IntoIterator<Item = impl ToString>) -> Result<Self, Error> {
        Self::builder().direct(providers)
    }

    /// The providers in a registry: `zookeeper://host:2181` or `nacos://host:8848`. Each needs the
    /// feature of its name.
    pub fn from_registry(url: impl AsRef<str>) -> Result<Self, Error> {
        Self::builder().from_registry(url)
    }

    /// The providers that your own directory tells of.
    pub fn from_directory(directory: impl Directory) -> Result<Self, Error> {
        Self::builder().from_directory(directory)
    }

    /// Begins a cluster with settings of its own.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    /// The service that implements the Java interface with this full name.
    pub fn service(&self, interface: impl Into<String>) -> Service {
        Service::of_cluster(self.0.clone(), interface.into())
    }

    /// Refuses new calls, gives those under way up to `wait`, and closes for every clone. `false`
    /// if any were cut off.
    pub fn close(&self, wait: Duration) -> bool {
        self.0.close(wait)
    }
}

impl ClusterBuilder {
    /// Shares this connector's I/O thread and platform. The default is a connector of its own.
    pub fn connector(mut self, connector: &Connector) -> Self {
        self.connector = Some(connector.clone());
        self
    }

    /// Changes the settings of each connection, which start from those of
    /// [`Client::builder`](crate::Client::builder). It must not call the cluster.
    pub fn connections(
        mut self,
        configure: impl Fn(ClientBuilder<Dubbo>) -> ClientBuilder<Dubbo> + Send + Sync + 'static,
    ) -> Self {
        self.configure.push(Box::new(configure));
        self
    }

    /// Speaks TLS to every provider. Without it, those that register `ssl-enabled` are passed over.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, tls: shiftwork_call::Tls) -> Self {
        self.use_tls = true;
        self.connections(move |connection| connection.tls(tls.clone()))
    }

    /// As [`Cluster::direct`].
    pub fn direct(
        self,
        providers: impl IntoIterator<Item = impl ToString>,
    ) -> Result<Cluster, Error> {
        let urls: Vec<_> = providers.into_iter().map(|url| url.to_string()).collect();
        if urls.is_empty() {
            return Err(Error::Invalid("the list of providers is empty".to_owned()));
        }
        for url in &urls {
            Provider::parse(url).map_err(Error::Invalid)?;
        }
        let fixed = move |subscription: Subscription| subscription.update(&urls);
        self.build(Arc::new(fixed), Source::FixedList)
    }

    /// As [`Cluster::from_registry`].
    pub fn from_registry(self, url: impl AsRef<str>) -> Result<Cluster, Error> {
        let registry = registry::open(url.as_ref()).map_err(Error::Invalid)?;
        self.build(registry, Source::Registry)
    }

    /// As [`Cluster::from_directory`].
    pub fn from_directory(self, directory: impl Directory) -> Result<Cluster, Error> {
        self.build(Arc::new(directory), Source::Directory)
    }

    fn build(self, directory: Arc<dyn Directory>, source: Source) -> Result<Cluster, Error> {
        let connector = (self.connector.map_or_else(Connector::new, Ok))
            .map_err(|error| Error::Invalid(format!("cannot start the I/O thread: {error}")))?;
        let connections = Connections::new(connector, self.use_tls, self.configure);
        Ok(Cluster(Arc::new(Routes::new(
            connections,
            directory,
            source,
        ))))
    }
}

impl fmt::Debug for ClusterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClusterBuilder").finish_non_exhaustive()
    }
}
