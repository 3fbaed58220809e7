//! Nacos, where each provider is an instance of the service `providers:INTERFACE:VERSION:GROUP`, with
//! its URL's parameters as metadata.
//!
//! The client crate tells neither of the first list nor of a lost connection. So what it pushes only
//! prompts a query, and one service at a time is also queried at intervals, to notice an outage.

use std::sync::Arc;
use std::time::Duration;

use nacos_sdk::api::naming::{
    NamingChangeEvent, NamingEventListener, NamingService, NamingServiceBuilder, ServiceInstance,
};
use nacos_sdk::api::props::ClientProps;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::client;
use crate::cluster::directory::{Directory, Subscription};
use crate::provider::NO_VERSION;
use crate::url::Url;

const CHECK_EVERY: Duration = Duration::from_secs(2);
/// The client crate holds a request for as long as it is not connected.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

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
                service
                    .subscription
                    .fail(format!("cannot read Nacos at {}: {failure}", nacos.servers));
                service.is_stale = true;
            }
        }
    }
}

impl Nacos {
    async fn refresh(&mut self, services: &mut [Followed]) -> Result<(), String> {
        for service in services.iter_mut().filter(|service| service.is_stale) {
            let instances = timeout(REQUEST_TIMEOUT, self.query(service)).await;
            let instances = instances.map_err(|_| "it does not answer")?;
            let instances = instances.map_err(|error| error.to_string())?;
            let usable = instances.iter().filter(|it| it.enabled && it.healthy);
            service.subscription.update(usable.map(provider_url));
            service.is_stale = false;
        }
        Ok(())
    }

    async fn query(
        &mut self,
        service: &mut Followed,
    ) -> nacos_sdk::api::error::Result<Vec<ServiceInstance>> {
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
