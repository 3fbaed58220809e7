//! A live web console and Prometheus metrics for Shiftwork's pools, queues and timers.

#![forbid(unsafe_code)]
