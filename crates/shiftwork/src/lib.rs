//! Blocking queues, an elastic thread pool, timers and virtual time for threaded Rust.
