//! Turns a method's name and arguments into a call.

use std::sync::OnceLock;
use std::time::Duration;

use shiftwork_call::{Call, CallId, Canceller};

use crate::error::Error;
use crate::hessian::Encoder;
use crate::java_type::JavaType;
use crate::protocol::{Dubbo, Request};
use crate::response::Response;
use crate::target::{Envelope, Target};
use crate::value::Value;

const GENERIC_DESCRIPTOR: &str = "Ljava/lang/String;[Ljava/lang/String;[Ljava/lang/Object;";

/// One Java interface of a provider, from [`Client::service`](crate::Client::service).
///
/// A method is named with its parameters' types, each with its package: `int`, `java.lang.String`,
/// `long[]`, `java.util.List`, `com.example.Outer$Inner`. Clones are separate settings on the same
/// connection.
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
#[derive(Clone, Debug)]
#[must_use]
pub struct Service {
    calls: shiftwork_call::Client<Dubbo>,
    target: Target,
    /// Made from `target` by the first call.
    envelope: OnceLock<Envelope>,
}

/// An encoded call that has not been sent, from [`Service::prepare`].
///
/// ```no_run
/// # async fn run(users: shiftwork_dubbo::Service) -> Result<(), shiftwork_dubbo::Error> {
/// let count = users.prepare("count", &[], &[])?.start().await?.value;
/// users.prepare("count", &[], &[])?.then(|response| println!("{response:?}"))?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "nothing is sent until `wait`, `then` or `start`"]
pub struct Invocation(Call<Dubbo>);

impl Service {
    pub(crate) fn new(calls: shiftwork_call::Client<Dubbo>, name: String) -> Self {
        Self {
            target: Target::new(name, calls.timeout()),
            calls,
            envelope: OnceLock::new(),
        }
    }

    /// The version that the service was exported with.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.retarget().version = Some(version.into()).filter(|version| !version.is_empty());
        self
    }

    /// The group that the service was exported in.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.retarget().group = Some(group.into()).filter(|group| !group.is_empty());
        self
    }

    /// How long each call may take, which the provider is told too. The default is the client's.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.retarget().timeout = timeout;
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

    /// Encodes a call, to be sent with a callback or as a future, or to see the reply's attachments.
    pub fn prepare(
        &self,
        method: &str,
        types: &[&str],
        arguments: &[Value],
    ) -> Result<Invocation, Error> {
        self.encode(method, types, arguments, true).map(Invocation)
    }

    /// Calls a method one way: blocks until the request is written, and never learns what came of it.
    pub fn send(&self, method: &str, types: &[&str], arguments: &[Value]) -> Result<(), Error> {
        Ok(self.encode(method, types, arguments, false)?.send()?)
    }

    fn retarget(&mut self) -> &mut Target {
        self.envelope.take();
        &mut self.target
    }

    fn encode(
        &self,
        method: &str,
        types: &[&str],
        arguments: &[Value],
        wants_reply: bool,
    ) -> Result<Call<Dubbo>, Error> {
        if types.len() != arguments.len() {
            let (types, arguments) = (types.len(), arguments.len());
            return Err(Error::Invalid(format!(
                "{method} has {types} types but {arguments} arguments"
            )));
        }
        let body = self.body(method, types, arguments)?;
        Ok(self
            .calls
            .prepare(&Request { body, wants_reply })?
            .timeout(self.target.timeout))
    }

    fn body(&self, method: &str, types: &[&str], arguments: &[Value]) -> Result<Vec<u8>, Error> {
        let Envelope { head, tail } = self.envelope.get_or_init(|| self.target.envelope());
        let mut body = Vec::with_capacity(head.len() + 128 + tail.len());
        body.extend_from_slice(head);
        let names;
        let mut body = Encoder::after(body);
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
        let mut body = body.finish();
        body.extend_from_slice(tail);
        Ok(body)
    }
}

impl Invocation {
    /// The id that a [late reply](shiftwork_call::ClientBuilder::on_late_reply) would come with.
    pub fn id(&self) -> CallId {
        self.0.id()
    }

    /// Sends the call and blocks until it ends.
    pub fn wait(self) -> Result<Response, Error> {
        self.0.wait()?
    }

    /// Sends the call and returns at once. Unless that fails, the callback runs exactly once, on the
    /// client's executor.
    pub fn then(
        self,
        callback: impl FnOnce(Result<Response, Error>) + Send + 'static,
    ) -> Result<Canceller, Error> {
        Ok(self
            .0
            .then(|outcome| callback(outcome.map_err(Error::Call).flatten()))?)
    }

    /// Sends the call now and returns its future, for any runtime. Dropping that cancels the call.
    pub fn start(self) -> impl Future<Output = Result<Response, Error>> + Send + 'static {
        let pending = self.0.start();
        async move { pending.await? }
    }
}
