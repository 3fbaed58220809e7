//! Many providers behind one handle.

pub(crate) mod builder;
mod connections;
pub(crate) mod directory;
mod listing;
pub(crate) mod route;
pub(crate) mod routes;

pub(crate) use listing::Endpoint;
