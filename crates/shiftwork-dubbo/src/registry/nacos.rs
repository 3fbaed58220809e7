//! Nacos, where each provider is an instance of the service `providers:INTERFACE:VERSION:GROUP`, with
//! its URL's parameters as metadata.
//!
//! The client crate tells neither of the first list nor of a lost connection. So what it pushes only
//! prompts a query, and one service at a time is also queried at intervals, to notice an outage.

use std::sync::Arc;
use std::time::Duration;

use nacos_sdk::api::error::Error;
use nacos_sdk::api::naming::{
    NamingChangeEvent, NamingEventListener, NamingService, NamingServiceBuilder, ServiceInstance,
};
use nacos_sdk::api::props::ClientProps;
use tokio::net::TcpStream;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::client;
use crate::cluster::directory::{Directory, Subscription};
use crate::provider::NO_VERSION;
use crate::url::Url;

const CHECK_EVERY: Duration = Duration::from_secs(2);
/// The client crate holds a request for as long as it is not connected.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
const SILENT: &str = "it does not answer";
/// A server takes requests on the port that is this far above the one that names it.
const GRPC_OFFSET: u16 = 1000;

struct Nacos {
    servers: String,
    group: String,
    props: ClientProps,
    has_login: bool,
    naming: Option<NamingService>,
}

struct Followed {
    subscription: Subscription,
    name: String,
    /// Taken once the client crate has been given it.
    listener: Option<Arc<Listener>>,
    is_stale: bool,
}

/// Sends the index of its service when that changes.
struct Listener(usize, UnboundedSender<usize>);

pub(super) fn open(url: &Url) -> Result<Arc<dyn Directory>, String> {
    let (servers, login) = (client::servers(url, 8848)?, client::login(url)?);
    let mut props = ClientProps::new()
        .env_first(false)
        .server_addr(&servers)
        .namespace(url.get("namespace").unwrap_or(""))
        .naming_push_empty_protection(false);
    if let Some((user, password)) = &login {
        props = props.auth_username(user).auth_password(password);
    }
    let nacos = Nacos {
        servers,
        group: url.get("group").unwrap_or("DEFAULT_GROUP").to_owned(),
        props,
        has_login: login.is_some(),
        naming: None,
    };
    client::spawn(|subscriptions| run(nacos, subscriptions))
}

async fn run(mut nacos: Nacos, mut subscriptions: UnboundedReceiver<Subscription>) {
    let (sender, mut changes) = mpsc::unbounded_channel();
    let (mut services, mut turn) = (Vec::<Followed>::new(), 0);
    let mut checks = interval(CHECK_EVERY);
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some(subscription) = subscriptions.recv() => match service_name(&subscription) {
                Some(name) => {
                    let listener = Some(Arc::new(Listener(services.len(), sender.clone())));
                    services.push(Followed { subscription, name, listener, is_stale: true });
                }
                None => subscription.fail("with Nacos, a service needs one version and one group"),
            },
            Some(index) = changes.recv() => services[index].is_stale = true,
            _ = checks.tick(), if !services.is_empty() => {
                turn = (turn + 1) % services.len();
                services[turn].is_stale = true;
            }
        }
        if let Err(failure) = nacos.refresh(&mut services).await {
            for service in &mut services {
                nacos.fail(service, &failure);
            }
        }
    }
}

impl Nacos {
    /// The error is one that every service would meet.
    async fn refresh(&mut self, services: &mut [Followed]) -> Result<(), String> {
        for service in services.iter_mut().filter(|service| service.is_stale) {
            // Each client that fails to connect leaves a task of the crate's running for good.
            if self.naming.is_none() && !self.is_listening().await {
                return Err(SILENT.to_owned());
            }
            match timeout(REQUEST_TIMEOUT, self.query(service)).await {
                Ok(Ok(instances)) => {
                    let usable = instances.iter().filter(|it| it.enabled && it.healthy);
                    service.subscription.update(usable.map(provider_url));
                    service.is_stale = false;
                }
                // The server may refuse just this one, as for lack of a permission.
                Ok(Err(refusal @ Error::ErrResponse(..))) => {
                    self.fail(service, &refusal.to_string())
                }
                Ok(Err(error)) => return Err(error.to_string()),
                Err(_) => return Err(SILENT.to_owned()),
            }
        }
        Ok(())
    }

    fn fail(&self, service: &mut Followed, cause: &str) {
        (service.subscription).fail(format!("cannot read Nacos at {}: {cause}", self.servers));
        service.is_stale = true;
    }

    async fn is_listening(&self) -> bool {
        for (host, port) in self.servers.split(',').filter_map(|it| it.rsplit_once(':')) {
            let port = port
                .parse()
                .map_or(0, |it: u16| it.saturating_add(GRPC_OFFSET));
            let connecting = TcpStream::connect(format!("{host}:{port}"));
            if let Ok(Ok(_)) = timeout(REQUEST_TIMEOUT, connecting).await {
                return true;
            }
        }
        false
    }

    async fn query(&mut self, service: &mut Followed) -> Result<Vec<ServiceInstance>, Error> {
        let naming = match &self.naming {
            Some(naming) => naming,
            None => {
                let builder = NamingServiceBuilder::new(self.props.clone());
                let builder = if self.has_login {
                    builder.enable_auth_plugin_http()
                } else {
                    builder
                };
                self.naming.insert(builder.build().await?)
            }
        };
        let (name, group) = (&service.name, Some(self.group.clone()));
        // If this fails, the client crate keeps the listener and tries again by itself.
        if let Some(listener) = service.listener.take() {
            naming
                .subscribe(name.clone(), group.clone(), Vec::new(), listener)
                .await?;
        }
        naming
            .get_all_instances(name.clone(), group, Vec::new(), false)
            .await
    }
}

impl NamingEventListener for Listener {
    fn event(&self, _: Arc<NamingChangeEvent>) {
        // This fails only once the cluster is gone.
        let _ = self.1.send(self.0);
    }
}

/// `None` for a service that asks for several versions or groups.
fn service_name(subscription: &Subscription) -> Option<String> {
    let version = subscription
        .version()
        .filter(|&it| it != NO_VERSION)
        .unwrap_or("");
    let (interface, group) = (subscription.interface(), subscription.group().unwrap_or(""));
    Some(format!("providers:{interface}:{version}:{group}")).filter(|it| !it.contains(['*', ',']))
}

fn provider_url(instance: &ServiceInstance) -> String {
    let ServiceInstance {
        ip, port, metadata, ..
    } = instance;
    let part = |key| metadata.get(key).map(String::as_str);
    let (protocol, path) = (
        part("protocol").unwrap_or("dubbo"),
        part("path").unwrap_or(""),
    );
    let host = match ip.contains(':') && !ip.starts_with('[') {
        true => &format!("[{ip}]"),
        false => ip,
    };
    // A value with `&` in it would read as further parameters. No URL could have carried it.
    let parameters = metadata.iter().filter(|(_, value)| !value.contains('&'));
    let parameters: Vec<_> = parameters
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    format!("{protocol}://{host}:{port}/{path}?{}", parameters.join("&"))
}
