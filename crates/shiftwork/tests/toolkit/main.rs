//! Tests of the public API. Whatever involves time or waiting runs in virtual time.

#![cfg(not(loom))]

#[macro_use]
mod support;

mod admission;
mod allocations;
mod compose;
mod cron;
mod drain;
mod ending;
mod errors;
mod fairness;
mod groups;
mod inbox;
mod keys;
mod locks;
mod map;
mod platform;
mod pool_model;
mod queue;
mod queue_model;
mod scope;
mod scoped_tasks;
mod select;
mod sorted_queues;
mod statistics;
mod stress;
mod sync;
mod tasks;
mod threads;
mod timer;
mod timer_ending;
mod timer_model;
mod unwinding;
mod virtual_time;
