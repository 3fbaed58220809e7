//! The outbox as its users see it. Most tests run on both databases.

mod bloat;
mod crashes;
mod delivering;
mod logins;
mod nodes;
mod operating;
mod ordering;
mod outages;
mod own_transaction;
mod process;
mod replacing;
mod seam;
mod stored_data;
mod support;
