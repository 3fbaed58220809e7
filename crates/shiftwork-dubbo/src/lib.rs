//! Calls Java services that run on Apache Dubbo, over the Dubbo2 protocol and Hessian 2.
//!
//! ```no_run
//! use std::time::Duration;
//! use shiftwork_dubbo::{Client, Value};
//!
//! let client = Client::connect("127.0.0.1:20880")?;
//! let reply: Value = client
//!     .service("com.example.Greeter")
//!     .timeout(Duration::from_secs(1))
//!     .call("greet", &["java.lang.String"], &[Value::from("Ada")])?;
//! assert_eq!(reply.as_str(), Some("Hello, Ada"));
//! # Ok::<(), shiftwork_dubbo::Error>(())
//! ```
//!
//! A [`Client`] talks to one provider at a direct address; there is no registry. All its calls
//! share one connection, and a blocked caller decodes its own reply. A call is never retried.
//!
//! # Features
//!
//! - `tls`: `call::Tls`, for the `tls` method of a [builder](Client::builder).

#![forbid(unsafe_code)]

mod client;
mod error;
pub mod hessian;
mod java_type;
mod protocol;
mod response;
mod service;
mod target;
mod value;

pub use client::Client;
pub use error::{Error, Exception, Status};
pub use protocol::{Dubbo, Request};
pub use response::Response;
pub use service::{Invocation, Service};
/// The call client underneath, for its connectors, settings, states and errors.
pub use shiftwork_call as call;
pub use value::{List, Map, Object, Value};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../../../docs/dubbo.md")]
struct Manual;

/// Losing one of these bounds would break programs, so it must break the build first.
#[cfg(test)]
const _: fn() = || {
    fn is_shareable<T: Send + Sync + std::fmt::Debug + 'static>() {}
    is_shareable::<(Client, Service, Invocation, Response, Value)>();
    is_shareable::<(Error, hessian::Error)>();
};
