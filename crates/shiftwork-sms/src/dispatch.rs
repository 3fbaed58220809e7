//! Sends what is stored. Each gateway has a worker, a thread that runs the outbox's engine, so a
//! gateway that is slow or down holds up no other. A supervisor starts the workers and their
//! maintenance when this process gains the right to dispatch, and stops them when it must give
//! that up.

mod backoff;
mod chores;
mod commit;
mod dispatcher;
mod health;
mod moves;
mod recovery;
mod refusals;
mod router;
mod shared;
mod status;
mod supervisor;
#[cfg(test)]
mod tests;
mod throttle;
mod weights;
mod worker;

pub(crate) use dispatcher::Dispatcher;
pub(crate) use shared::Scope;
pub(crate) use status::{Board, GatewayState, GatewayStatus};
