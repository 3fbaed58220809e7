//! Turns a method's name and arguments into a call.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use shiftwork_call::Client;

use crate::attempts::{self, Attempts, Peers};
use crate::balance::Balance;
use crate::cluster::route::{CLOSED, Choice, Route};
use crate::cluster::routes::Routes;
use crate::error::Error;
use crate::hessian::Encoder;
use crate::invocation::Invocation;
use crate::java_type::JavaType;
use crate::protocol::{Dubbo, Request};
use crate::provider::Provider;
use crate::target::Target;
use crate::value::Value;

const GENERIC_DESCRIPTOR: &str = "Ljava/lang/String;[Ljava/lang/String;[Ljava/lang/Object;";

/// One Java interface, from [`Client::service`](crate::Client::service) or
/// [`Cluster::service`](crate::Cluster::service).
///
/// A method is named with its parameters' types, each with its package: `int`, `java.lang.String`,
/// `long[]`, `java.util.List`, `com.example.Outer$Inner`. Clones are separate settings on the same
/// connections.
///
/// ```
/// use shiftwork_dubbo::Client;
///
/// # use std::io::{Read, Write};
/// # let provider = std::net::TcpListener::bind("127.0.0.1:0")?;
/// # let address = provider.local_addr()?;
/// # std::thread::spawn(move || -> std::io::Result<()> {
/// #     let (mut socket, mut header) = (provider.accept()?.0, [0; 16]);
/// #     loop {
/// #         socket.read_exact(&mut header)?;
/// #         socket.read_exact(&mut vec![0; usize::from(header[15])])?;
/// #         socket.write_all(&[b"\xda\xbb\x02\x14", &header[4..12], b"\0\0\0\x05\x91\x03Ada"].concat())?;
/// #     }
/// # });
/// let users = Client::connect(address)?
///     .service("com.example.Users")
///     .version("2.0")
///     .timeout(std::time::Duration::from_secs(30));
/// let name = users.call("nameOf", &["long"], &[7_i64.into()])?;
/// assert_eq!(name.as_str(), Some("Ada"));
///
/// let traced = users.clone().attachment("trace-id", "4bf92f35");
/// let response = traced.prepare("nameOf", &["long"], &[7_i64.into()])?.wait()?;
/// assert_eq!((response.value, response.attachments.len()), (name, 0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Service {
    owner: Owner,
    target: Arc<Target>,
}

#[derive(Clone)]
enum Owner {
    Client(Client<Dubbo>, Option<Arc<Provider>>),
    /// The first call looks the route up, when the version and the group are settled.
    Cluster(Arc<Routes>, OnceLock<Arc<Route>>),
}

impl Service {
    pub(crate) fn of_client(
        calls: Client<Dubbo>,
        provider: Option<Arc<Provider>>,
        interface: String,
    ) -> Self {
        Self::new(Owner::Client(calls, provider), interface)
    }

    pub(crate) fn of_cluster(routes: Arc<Routes>, interface: String) -> Self {
        Self::new(Owner::Cluster(routes, OnceLock::new()), interface)
    }

    fn new(owner: Owner, interface: String) -> Self {
        let mut target = Target::default();
        target.key.interface = interface;
        Self {
            owner,
            target: Arc::new(target),
        }
    }

    /// The version that the service was exported with. In a cluster, `*` stands for any.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.retarget().key.version = Some(version.into()).filter(|version| !version.is_empty());
        self
    }

    /// The group that the service was exported in. In a cluster, `*` stands for any, and `a,b` for
    /// either.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.retarget().key.group = Some(group.into()).filter(|group| !group.is_empty());
        self
    }

    /// How long each call may take, which the provider is told too. The default is what the
    /// provider's URL has for the method or the service, or else the connection's.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.retarget().timeout = Some(timeout);
        self
    }

    /// Repeats a call that may have run, up to this many times: after a timeout, a lost connection or
    /// a provider's own failure, but not after an exception. The default is never.
    ///
    /// Use it only for methods that are safe to run twice. Each repeat has the whole timeout again, and
    /// goes to another provider if there is one.
    pub fn retries(mut self, repeats: u32) -> Self {
        self.retarget().retries = repeats;
        self
    }

    /// How a cluster chooses each call's provider. The default is the providers' own `loadbalance`,
    /// or else at random.
    pub fn balance(mut self, balance: Balance) -> Self {
        self.retarget().balance = Some(balance);
        self
    }

    /// Sends this with each call, for the provider's `RpcContext` and filters.
    pub fn attachment(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let key = key.into();
        let attachments = &mut self.retarget().attachments;
        attachments.retain(|(other, _)| *other != key);
        attachments.push((key, value.into()));
        self
    }

    /// Calls through Dubbo's generic `$invoke`: the provider turns maps into the objects that the
    /// method takes, and returns objects as maps with a `class` key.
    pub fn generic(mut self) -> Self {
        self.retarget().generic = true;
        self
    }

    /// Calls a method and blocks for its result.
    pub fn call(&self, method: &str, types: &[&str], arguments: &[Value]) -> Result<Value, Error> {
        Ok(self.prepare(method, types, arguments)?.wait()?.value)
    }

    /// Calls a method with a tuple of arguments, and blocks for its result. Needs the feature `serde`.
    ///
    /// ```no_run
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// #[serde(rename = "com.example.User", rename_all = "camelCase")]
    /// struct User {
    ///     full_name: String,
    ///     age: Option<u32>,
    /// }
    ///
    /// # fn run(users: shiftwork_dubbo::Service) -> Result<(), shiftwork_dubbo::Error> {
    /// let user: User = users.invoke("find", &["long"], (7,))?;
    /// let () = users.invoke("save", &["com.example.User", "boolean"], (&user, true))?;
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "serde")]
    pub fn invoke<R: serde::de::DeserializeOwned>(
        &self,
        method: &str,
        types: &[&str],
        arguments: impl crate::Arguments,
    ) -> Result<R, Error> {
        let arguments = crate::mapping::arguments(method, types, &arguments)?;
        crate::from_value(&self.call(method, types, &arguments)?)
    }

    /// Encodes a call, to be sent with a callback or as a future, or to see the reply's attachments.
    pub fn prepare(
        &self,
        method: &str,
        types: &[&str],
        arguments: &[Value],
    ) -> Result<Invocation, Error> {
        self.encode(method, types, arguments, true)
    }

    /// Calls a method one way: blocks until the request is written, and never learns what came of it.
    pub fn send(&self, method: &str, types: &[&str], arguments: &[Value]) -> Result<(), Error> {
        (self.encode(method, types, arguments, false)?).block(|call| Ok(call.send()?))
    }

    /// Waits until a provider of this service is connected, through failures of the registry and of
    /// connections. The error says what stood in the way after `wait`.
    pub fn wait_connected(&self, wait: Duration) -> Result<(), Error> {
        let route = match self.peers()? {
            Peers::One(client, _) => {
                return (client.wait_connected(wait))
                    .map_err(|state| self.no_provider(format!("the client is {state}")));
            }
            Peers::Many(route) => route,
        };
        let began = Instant::now();
        while !matches!(
            route.choose(&self.target, &[], true, Instant::now()),
            Choice::Connected(_)
        ) {
            let waited = began.elapsed();
            if waited >= wait {
                return Err(route.no_provider(&self.target));
            }
            thread::sleep(attempts::pause_after(waited).min(wait - waited));
            // The cluster may have been closed.
            self.peers()?;
        }
        Ok(())
    }

    fn retarget(&mut self) -> &mut Target {
        if let Owner::Cluster(_, route) = &mut self.owner {
            route.take();
        }
        Arc::make_mut(&mut self.target)
    }

    fn peers(&self) -> Result<Peers, Error> {
        match &self.owner {
            Owner::Client(client, provider) => Ok(Peers::One(client.clone(), provider.clone())),
            Owner::Cluster(routes, _) if routes.is_closed() => {
                Err(self.no_provider(CLOSED.to_owned()))
            }
            Owner::Cluster(routes, route) => Ok(Peers::Many(
                route.get_or_init(|| routes.to(&self.target.key)).clone(),
            )),
        }
    }

    fn no_provider(&self, reason: String) -> Error {
        Error::NoProvider {
            service: self.target.key.to_string(),
            reason,
        }
    }

    fn encode(
        &self,
        method: &str,
        types: &[&str],
        arguments: &[Value],
        wants_reply: bool,
    ) -> Result<Invocation, Error> {
        if types.len() != arguments.len() {
            let (types, arguments) = (types.len(), arguments.len());
            return Err(Error::Invalid(format!(
                "{method} has {types} types but {arguments} arguments"
            )));
        }
        let call = self.method_and_arguments(method, types, arguments)?;
        if let Owner::Client(client, provider) = &self.owner
            && self.target.retries == 0
        {
            let timeout = attempts::timeout_of(&self.target, method, client, provider.as_deref());
            let body = self.target.body(&call, provider.as_deref(), timeout);
            let call = client.prepare(&Request { body, wants_reply })?;
            return Ok(Invocation::once(call.timeout(timeout)));
        }
        let attempts = Attempts::new(
            self.peers()?,
            self.target.clone(),
            method,
            call,
            wants_reply,
        );
        Ok(Invocation::with_failover(attempts))
    }

    fn method_and_arguments(
        &self,
        method: &str,
        types: &[&str],
        arguments: &[Value],
    ) -> Result<Vec<u8>, Error> {
        let names;
        let mut body = Encoder::after(Vec::with_capacity(128));
        let mut types = types.iter().map(|name| JavaType::parse(name));
        let encoded = if self.target.generic {
            names = (types.map(|it| Ok(it?.name()))).collect::<Result<Vec<_>, Error>>()?;
            for text in ["$invoke", GENERIC_DESCRIPTOR, method] {
                body.string(text);
            }
            let name = |body: &mut Encoder<'_>, name: &String| {
                body.string(name);
                Ok(())
            };
            (body.array(Some("[string"), &names, name))
                .and_then(|()| body.array(Some("[object"), arguments, Encoder::value))
        } else {
            let mut descriptor = String::with_capacity(64);
            types.try_for_each(|it| it.map(|it| it.push_descriptor(&mut descriptor)))?;
            body.string(method);
            body.string(&descriptor);
            (arguments.iter()).try_for_each(|argument| body.value(argument))
        };
        encoded.map_err(|error| {
            Error::Invalid(format!(
                "an argument of {method} cannot be encoded: {error}"
            ))
        })?;
        Ok(body.finish())
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Service");
        match &self.owner {
            Owner::Client(client, _) => fields.field("client", client),
            Owner::Cluster(routes, _) => fields.field("cluster", routes),
        };
        fields.field("target", &self.target).finish()
    }
}
