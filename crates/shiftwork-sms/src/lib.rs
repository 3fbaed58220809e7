//! An SMS service for CMPP and SMPP gateways: one program, no broker, nothing lost.
//!
//! This library is the inside of the `shiftwork-sms` program. It is **internal**: it has no stable
//! API. Use the program's commands, its HTTP API or its SQL tables.

#![forbid(unsafe_code)]

// What a message and the settings are.
mod callback;
mod language;
mod recipient;
mod settings;
mod time;

// The process itself.
mod logging;
mod process;
mod signal;
mod trace;
mod watchdog;

// Storing and sending.
mod dispatch;
mod intake;
mod lifecycle;
mod maintenance;
mod message;
mod routing;
mod schema;
mod service;
mod storage;

// Serving it.
mod http;
mod pages;
mod reload;
mod retention;
mod serve;
mod upload;
mod webhook;

// The command line.
mod commands;
mod erasure;
mod export;
mod files;
mod opt_out;

#[doc(hidden)]
pub use commands::main;

/// A message is allocated on one thread and freed on another, at which the system's allocator is
/// slow. It is chosen here so that the benchmarks, which link this library, run the same program.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
