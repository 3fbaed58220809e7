//! A durable outbox on SQLite or PostgreSQL: nothing acknowledged is lost, and no repeat goes unmarked.

#![forbid(unsafe_code)]
