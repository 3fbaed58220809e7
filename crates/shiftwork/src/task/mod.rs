//! Results of work that runs elsewhere, and what a running task can ask about itself.

mod block_on;
mod cell;
mod compose;
pub(crate) mod context;
mod error;
mod group;
mod handle;
mod roles;
mod shared;
mod step;

pub use crate::panic::Panic;
pub use block_on::block_on;
pub use context::{cancel_current, is_cancelled, sleep};
pub use error::{Cancelled, NoSuccess, TaskError};
pub use group::{Completions, first_success, first_success_timeout, join_all, join_all_timeout};
pub use handle::{Canceller, Promise, Task, promise};
pub use shared::SharedTask;

pub(crate) use cell::{Draft, Ticket};
pub(crate) use handle::wait_for;
pub(crate) use roles::{Details, Home, Host, Interrupt, Origin, Outcome, Runnable, Unhosted};
