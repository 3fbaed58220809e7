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

pub(crate) use self::listener::listen;
pub(crate) use self::notifier::Notifier;
use self::pipeline::Pipeline;
pub(crate) use self::url::{Postgres, is_postgres_url};

use crate::connection::{Access, Connection, Database};
use crate::error::Result;

impl Database for Postgres {
    fn connect(&self, access: Access) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Pipeline::connect(self, access)?))
    }
}
