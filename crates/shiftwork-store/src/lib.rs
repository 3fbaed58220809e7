//! Transactions with group commit on SQLite and PostgreSQL; internal to shiftwork-outbox and shiftwork-sms.

#![forbid(unsafe_code)]
