//! ZooKeeper, where each provider is a node under `/dubbo/INTERFACE/providers`, named by its URL.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch;
use zookeeper_client::{Client, Error, OneshotWatcher};

use super::client;
use crate::cluster::directory::{Directory, Subscription};
use crate::url::Url;

/// Shorter than the providers' minute, so that we know of any outage that has cost them theirs.
const SESSION: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);

/// The present session, or why there is none. `None` until the first attempt has ended.
type Session = Option<Result<Client, String>>;

struct Settings {
    servers: String,
    login: Option<(String, String)>,
    session: Duration,
    root: String,
}

pub(super) fn open(url: &Url) -> Result<Arc<dyn Directory>, String> {
    let session = url
        .millis("session")
        .map_err(|it| format!("the registry's URL {it}"))?;
    let settings = Settings {
        servers: client::servers(url, 2181)?,
        login: client::login(url)?,
        session: session.unwrap_or(SESSION),
        root: url
            .get("group")
            .unwrap_or("dubbo")
            .trim_matches('/')
            .to_owned(),
    };
    client::spawn(|subscriptions| run(settings, subscriptions))
}

async fn run(settings: Settings, mut subscriptions: UnboundedReceiver<Subscription>) {
    let (sender, session) = watch::channel(None);
    let subscribe = async {
        while let Some(subscription) = subscriptions.recv().await {
            let interface =
                percent_encoding::utf8_percent_encode(subscription.interface(), ENCODED);
            let path = format!("/{}/{interface}/providers", settings.root).replace("//", "/");
            tokio::spawn(follow(path, subscription, session.clone()));
        }
    };
    tokio::join!(keep_session(&settings, sender), subscribe);
}

/// What Java's `URLEncoder` encodes.
const ENCODED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC
    .remove(b'.')
    .remove(b'_')
    .remove(b'-')
    .remove(b'*');

/// The client reconnects within a session. This starts a new session when one has ended.
async fn keep_session(settings: &Settings, sender: watch::Sender<Session>) {
    let servers = &settings.servers;
    loop {
        let mut connector = Client::connector()
            .with_session_timeout(settings.session)
            .with_fail_eagerly();
        if let Some((user, password)) = &settings.login {
            connector = connector.with_auth("digest", format!("{user}:{password}").as_bytes());
        }
        let failure = match connector.connect(servers).await {
            Ok(client) => {
                let mut states = client.state_watcher();
                sender.send_replace(Some(Ok(client)));
                let mut state = states.state();
                while !state.is_terminated() {
                    state = states.changed().await;
                }
                format!("the session with ZooKeeper at {servers} has ended: {state}")
            }
            Err(error) => format!("cannot connect to ZooKeeper at {servers}: {error}"),
        };
        sender.send_replace(Some(Err(failure)));
        tokio::time::sleep(RETRY).await;
    }
}

async fn follow(path: String, subscription: Subscription, mut session: watch::Receiver<Session>) {
    loop {
        let present = session.borrow_and_update().clone();
        let list_and_wait = async {
            match present {
                Some(Ok(client)) => match list(&client, &path).await {
                    Ok((urls, watcher)) => {
                        subscription.update(urls);
                        watcher.changed().await;
                        return;
                    }
                    // The session may yet be saved. If it is not, the reason will be told here.
                    Err(Error::ConnectionLoss) => {}
                    Err(error) => {
                        subscription.fail(format!("cannot read {path} in ZooKeeper: {error}"))
                    }
                },
                Some(Err(failure)) => subscription.fail(failure),
                None => {}
            }
            tokio::time::sleep(RETRY).await;
        };
        tokio::select! {
            () = list_and_wait => {}
            changed = session.changed() => if changed.is_err() { return },
        }
    }
}

/// The node's children, and a watch for the next change. A service that has never had a provider has
/// no node, and a consumer may have no right to make one.
async fn list(client: &Client, path: &str) -> Result<(Vec<String>, OneshotWatcher), Error> {
    loop {
        match client.list_and_watch_children(path).await {
            Err(Error::NoNode) => {}
            listed => return listed,
        }
        if let (None, watcher) = client.check_and_watch_stat(path).await? {
            return Ok((Vec::new(), watcher));
        }
    }
}
