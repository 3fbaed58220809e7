//! What can go wrong with a call.

use std::fmt;

use shiftwork_call::{CallError, Cause};

use crate::value::Value;

/// Why there is no result.
///
/// ```
/// use shiftwork_dubbo::{Client, Error, Status};
///
/// fn is_safe_to_repeat(error: &Error) -> bool {
///     match error {
///         Error::Invalid(_) => false,
///         Error::Status { status, .. } => *status == Status::THREAD_POOL_EXHAUSTED,
///         error => !error.may_have_reached_peer(),
///     }
/// }
/// assert!(!is_safe_to_repeat(&Client::connect("no port").unwrap_err()));
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// The method ran and threw.
    Exception(Exception),
    /// The provider answered, but with a failure of its own instead of the method's result.
    #[non_exhaustive]
    Status {
        /// The kind of failure.
        status: Status,
        /// The provider's explanation, often with a stack trace after its first line.
        message: String,
    },
    /// No usable reply came: a timeout, a disconnect, or the like.
    Call(CallError),
    /// The address, a type name or an argument cannot be used. Nothing was sent.
    Invalid(String),
    /// [`Client::connect`](crate::Client::connect) could not reach the provider.
    #[non_exhaustive]
    Connect {
        /// The address that was tried.
        address: String,
        /// Why it failed.
        cause: Cause,
    },
    /// No provider of the service can take the call. Nothing was sent.
    #[non_exhaustive]
    NoProvider {
        /// The service, as `group/interface:version`.
        service: String,
        /// What stands in the way of each provider, or why none is known.
        reason: String,
    },
    /// The method ran, but its result does not fit the Rust type that was asked for.
    #[non_exhaustive]
    Mismatch {
        /// Where, as in `friends[2].age`. It is empty for the result as a whole.
        path: String,
        /// What was expected, and what is there.
        problem: String,
    },
}

/// A Java exception that a service threw.
#[derive(Clone, PartialEq)]
pub struct Exception(Value);

/// A reply's status other than OK.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Status(pub(crate) u8);

impl Error {
    /// Whether the provider may have seen the request. `false` is certain.
    pub fn may_have_reached_peer(&self) -> bool {
        match self {
            Self::Exception(_) | Self::Status { .. } | Self::Mismatch { .. } => true,
            Self::Call(error) => error.may_have_reached_peer(),
            Self::Invalid(_) | Self::Connect { .. } | Self::NoProvider { .. } => false,
        }
    }
}

impl Exception {
    pub(crate) fn new(thrown: Value) -> Self {
        Self(thrown)
    }

    /// The class's full name. For a generic call, that of the exception inside Dubbo's wrapper.
    pub fn class(&self) -> &str {
        let own = self
            .0
            .as_object()
            .map_or("java.lang.Throwable", |object| object.class());
        self.wrapped("exceptionClass").unwrap_or(own)
    }

    /// The message, if it has one.
    pub fn message(&self) -> Option<&str> {
        self.wrapped("exceptionMessage")
            .or_else(|| self.0["detailMessage"].as_str())
    }

    /// The exception that caused this one.
    pub fn cause(&self) -> Option<Exception> {
        // Java marks "no cause" by making an exception its own.
        let cause = &self.0["cause"];
        cause.as_object().map(|_| Self(cause.clone()))
    }

    /// The whole object: `stackTrace`, and any fields that its class adds.
    pub fn value(&self) -> &Value {
        &self.0
    }

    fn wrapped(&self, field: &str) -> Option<&str> {
        let is_wrapper = self
            .0
            .as_object()?
            .class()
            .ends_with("dubbo.rpc.service.GenericException");
        self.0[field].as_str().filter(|_| is_wrapper)
    }
}

impl Status {
    /// 25: the result could not be serialized, or is over the provider's payload limit.
    pub const SERIALIZATION_ERROR: Self = Self(25);
    /// 31: the provider gave up on the call.
    pub const SERVER_TIMEOUT: Self = Self(31);
    /// 40: the request could not be decoded. Dubbo 3.3 also answers so for an unknown service or
    /// method, and for a type or an argument that does not fit the method.
    pub const BAD_REQUEST: Self = Self(40);
    /// 50: the reply could not be encoded, as when the method threw an exception whose class is not
    /// on the provider's allow list.
    pub const BAD_RESPONSE: Self = Self(50);
    /// 60: there is no such service.
    pub const SERVICE_NOT_FOUND: Self = Self(60);
    /// 70: the call could not be dispatched, as with a wrong group, or an unknown method that has no
    /// parameters.
    pub const SERVICE_ERROR: Self = Self(70);
    /// 80: the provider failed.
    pub const SERVER_ERROR: Self = Self(80);
    /// 100: the provider has no free thread, and did not run the method.
    pub const THREAD_POOL_EXHAUSTED: Self = Self(100);

    /// The number on the wire.
    pub fn code(self) -> u8 {
        self.0
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        Self::Call(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exception(exception) => write!(f, "the service threw {exception}"),
            Self::Status { status, message } => {
                write!(
                    f,
                    "the provider answered {status}: {}",
                    message.lines().next().unwrap_or_default()
                )
            }
            Self::Call(error) => error.fmt(f),
            Self::Invalid(problem) => f.write_str(problem),
            Self::Connect { address, cause } => write!(f, "cannot connect to {address}: {cause}"),
            Self::NoProvider { service, reason } => {
                write!(f, "no provider of {service} can be called: {reason}")
            }
            Self::Mismatch { path, problem } if path.is_empty() => {
                write!(f, "the result does not fit: {problem}")
            }
            Self::Mismatch { path, problem } => {
                write!(f, "the result does not fit at {path}: {problem}")
            }
        }
    }
}

impl fmt::Display for Exception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.class())?;
        self.message()
            .iter()
            .try_for_each(|message| write!(f, ": {message}"))
    }
}

/// Leaves out the stack trace, which would bury the rest.
impl fmt::Debug for Exception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exception")
            .field("class", &self.class())
            .field("message", &self.message())
            .finish_non_exhaustive()
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let meaning = match *self {
            Self::SERIALIZATION_ERROR => "serialization error",
            Self::SERVER_TIMEOUT => "server timeout",
            Self::BAD_REQUEST => "bad request",
            Self::BAD_RESPONSE => "bad response",
            Self::SERVICE_NOT_FOUND => "service not found",
            Self::SERVICE_ERROR => "service error",
            Self::SERVER_ERROR => "server error",
            Self::THREAD_POOL_EXHAUSTED => "thread pool exhausted",
            _ => "unknown",
        };
        write!(f, "status {} ({meaning})", self.0)
    }
}

impl std::error::Error for Error {}
impl std::error::Error for Exception {}
