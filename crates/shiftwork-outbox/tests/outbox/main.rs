//! The outbox as its users see it. Most tests run on both databases.

mod crashes;
mod delivering;
mod nodes;
mod operating;
mod outages;
mod process;
mod seam;
mod stored_data;
mod support;
