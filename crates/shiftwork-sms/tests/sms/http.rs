//! `serve`: the HTTP API, the SQL intake, webhooks and retention.

mod access;
mod bad_input;
mod client;
mod controls;
mod keys;
mod lifecycle;
mod listing;
mod numbers;
mod openapi;
mod retention;
mod rig;
mod sending;
mod sql;
mod webhooks;
