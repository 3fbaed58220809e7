//! What the registries' clients have in common: the parts of their URLs, and a thread to run on.

use std::sync::Arc;
use std::thread;

use tokio::sync::mpsc::{self, UnboundedReceiver};

use crate::cluster::directory::{Directory, Subscription};
use crate::url::{self, Url};

/// The URL's servers, and those in its `backup`, as `host:port,host:port`.
pub(super) fn servers(url: &Url, default_port: u16) -> Result<String, String> {
    let backups = url.get("backup").into_iter().flat_map(|it| it.split(','));
    let servers = url.hosts.split(',').chain(backups).map(|server| {
        let server = server.trim();
        [server.to_owned(), format!("{server}:{default_port}")]
            .into_iter()
            .find(|address| url::is_host_and_port(address))
            // It is not quoted, as a password with a `?` in it would end up here.
            .ok_or("a server in the registry's URL is not of the form host:port")
    });
    Ok(servers.collect::<Result<Vec<_>, _>>()?.join(","))
}

/// The user's name and password, from before the `@` or from the parameters.
pub(super) fn login(url: &Url) -> Result<Option<(String, String)>, String> {
    let (user, password) = match &url.login {
        Some(login) => (Some(login.as_str()), None),
        None => (url.get("username"), url.get("password")),
    };
    let split = url.login.as_ref().and_then(|login| login.split_once(':'));
    match split.or(user.zip(password)) {
        Some((user, password)) => Ok(Some((url::decode(user), url::decode(password)))),
        None if user.or(password).is_none() => Ok(None),
        None => Err("the registry's URL needs both a user and a password, or neither".to_owned()),
    }
}

/// Runs `follow` on a thread of its own, and hands it the subscriptions. The thread ends when the
/// directory is dropped.
pub(super) fn spawn<F: Future<Output = ()>>(
    follow: impl FnOnce(UnboundedReceiver<Subscription>) -> F + Send + 'static,
) -> Result<Arc<dyn Directory>, String> {
    let failed = |error| format!("cannot start the registry's thread: {error}");
    let (sender, subscriptions) = mpsc::unbounded_channel();
    let (alive, mut dropped) = mpsc::channel::<()>(1);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().map_err(failed)?;
    let run = move || {
        runtime.block_on(async {
            tokio::select! {
                () = follow(subscriptions) => {}
                _ = dropped.recv() => {}
            }
        });
    };
    thread::Builder::new()
        .name("dubbo-registry".to_owned())
        .spawn(run)
        .map_err(failed)?;
    Ok(Arc::new(move |subscription| {
        let _alive = &alive;
        if let Err(mpsc::error::SendError::<Subscription>(unsent)) = sender.send(subscription) {
            unsent.fail("the registry's client has panicked");
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_and_logins_are_read_as_dubbo_writes_them() {
        let url = Url::parse("zookeeper://ann:p%3F@ss/1@a:1,b?backup=c:3,[::1]");
        assert_eq!(servers(&url, 2).unwrap(), "a:1,b:2,c:3,[::1]:2");
        assert_eq!(login(&url), Ok(Some(("ann".into(), "p?@ss/1".into()))));
        let url = Url::parse("nacos://a?username=ann&password=a+b%26");
        assert_eq!(login(&url), Ok(Some(("ann".into(), "a+b&".into()))));
        assert_eq!(login(&Url::parse("nacos://a")), Ok(None));
        assert!(login(&Url::parse("nacos://ann@a")).is_err());
        let error = servers(&Url::parse("nacos://ann:secret?@a"), 2).unwrap_err();
        assert!(!error.contains("secret"));
    }
}
