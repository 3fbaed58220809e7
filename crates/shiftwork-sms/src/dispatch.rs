//! Sends what is stored. Each gateway has a lane, a thread that takes messages straight from the
//! table, so a gateway that is slow or down holds up no other. A supervisor starts the lanes when
//! this process gains the right to dispatch, stops them when it must give that up, and does the
//! chores in between.

mod agenda;
mod bell;
mod brake;
mod chores;
mod dispatcher;
mod lane;
mod rate;
mod shared;
mod shares;
mod status;
mod supervisor;
mod survey;
#[cfg(test)]
mod tests;
mod turn;

pub(crate) use dispatcher::Dispatcher;
pub(crate) use shared::Scope;
pub(crate) use status::{Board, GatewayState, GatewayStatus};
