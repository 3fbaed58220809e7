//! The outbox as its users see it. Most tests run on both databases.

mod async_handlers;
mod bloat;
mod crashes;
mod delivering;
mod for_tests;
mod logins;
mod metrics;
mod nodes;
mod operating;
mod order_crashes;
mod ordering;
mod outages;
mod own_transaction;
mod periodic;
mod process;
mod rates;
mod replacing;
mod seam;
mod stored_data;
mod support;
