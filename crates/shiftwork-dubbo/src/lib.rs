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
//! A [`Client`] talks to one provider. A [`Cluster`] balances among many, from a list or a registry,
//! and fails over. Each provider has one connection, and a blocked caller decodes its own reply. A
//! call that may have run is never repeated, unless its service has [`retries`](Service::retries).
//!
//! # Features
//!
//! - `serde`: `Service::invoke`, `to_value`, `from_value` and the module `java`.
//! - `zookeeper`, `nacos`: those registries, for [`Cluster::from_registry`].
//! - `tls`: `call::Tls`, for the `tls` method of a [client's](Client::builder) or a
//!   [cluster's](Cluster::builder) builder.

#![forbid(unsafe_code)]

mod attempts;
mod background;
mod balance;
mod client;
mod cluster;
mod error;
pub mod hessian;
mod invocation;
mod java_type;
#[cfg(feature = "serde")]
mod mapping;
mod protocol;
mod provider;
mod registry;
mod response;
mod service;
mod target;
mod url;
mod value;

pub use balance::Balance;
pub use client::Client;
pub use cluster::builder::{Cluster, ClusterBuilder};
pub use cluster::directory::{Directory, Subscription};
pub use error::{Error, Exception, Status};
pub use invocation::Invocation;
#[cfg(feature = "serde")]
pub use mapping::{Arguments, from_value, java, to_value};
pub use protocol::{Dubbo, Request};
pub use response::Response;
pub use service::Service;
/// The call client underneath, for its connectors, settings, states and errors.
pub use shiftwork_call as call;
pub use value::{List, Map, Object, Value};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

/// Losing one of these bounds would break programs, so it must break the build first.
#[cfg(test)]
const _: fn() = || {
    fn is_shareable<T: Send + Sync + std::fmt::Debug + 'static>() {}
    is_shareable::<(Client, Service, Invocation, Response, Value)>();
    is_shareable::<(Cluster, ClusterBuilder, Subscription)>();
    is_shareable::<(Error, hessian::Error)>();
    fn is_unwind_safe<T: std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {}
    is_unwind_safe::<(Client, Service, Invocation, Cluster)>();
};
