//! Tests of the public API. Whatever involves time or waiting runs in virtual time.

#![cfg(not(loom))]

#[macro_use]
mod support;

mod admission;
mod allocations;
mod ending;
mod errors;
mod groups;
mod inbox;
mod platform;
mod pool_model;
mod queue;
mod queue_model;
mod scope;
mod sorted_queues;
mod statistics;
mod stress;
mod tasks;
mod threads;
mod timer;
mod timer_ending;
mod timer_model;
mod virtual_time;
