//! PostgreSQL, with no state in the session, so that a transaction pooler may stand in between.
//!
//! No statement or setting outlives its transaction. That also has each statement planned for the
//! table as it is now: a queue's table swings between empty and millions of rows.

mod connect;
mod failure;
mod listener;
mod notifier;
mod parameters;
mod passfile;
mod pipeline;
mod session;
mod standby;
mod statement;
mod tls;
mod url;

use std::sync::{Arc, Weak};

use self::notifier::Notifier;
use self::pipeline::Pipeline;
pub(crate) use self::url::Postgres;
use crate::connection::{Access, Connection, Database};
use crate::dialect::Dialect;
use crate::error::Result;
use crate::hints::{Announce, Hints};

impl Database for Postgres {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn connect(&self, access: Access) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Pipeline::connect(self, access)?))
    }

    fn notifier(self: Arc<Self>, id: i64) -> Option<Announce> {
        let notifier = Notifier::start(self, id);
        Some(Box::new(move |channel| notifier.notify(channel)))
    }

    fn listen(self: Arc<Self>, id: i64, hints: Weak<Hints>) {
        listener::listen(self, id, hints);
    }
}
