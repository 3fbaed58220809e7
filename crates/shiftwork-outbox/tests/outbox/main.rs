//! The outbox as its users see it. Most tests run on both databases.

mod bloat;
mod crashes;
mod delivering;
mod logins;
mod nodes;
mod operating;
mod outages;
mod process;
mod seam;
mod stored_data;
mod support;
