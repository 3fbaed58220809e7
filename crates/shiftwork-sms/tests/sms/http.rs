//! `serve`: the HTTP API, the SQL intake, webhooks and retention.

mod access;
mod accounts;
mod bad_input;
mod callbacks;
mod client;
mod controls;
mod erasure;
mod events;
#[cfg(unix)]
mod explaining;
mod flash;
mod kannel;
mod keys;
mod lifecycle;
#[cfg(target_os = "linux")]
mod limits;
mod listing;
#[cfg(target_os = "linux")]
mod log;
#[cfg(unix)]
mod mysql;
mod numbers;
mod openapi;
mod opt_outs;
mod parts;
mod prometheus;
mod receiver;
#[cfg(unix)]
mod reload;
mod retention;
mod rig;
mod sending;
mod sql;
mod uploads;
mod webhooks;
