//! One connection to the server, driven by the thread that waits for it.
//!
//! The asynchronous driver is used, and not its blocking wrapper, for two things that the wrapper
//! lacks: a time limit on an answer, and many statements in one round trip.

use std::cell::RefCell;
use std::future::{Future, poll_fn};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio_postgres::{AsyncMessage, Client, Notification};

use super::connect::connect;
use super::failure::{classify, describe, is_lost};
use super::standby;
use super::url::Postgres;
use crate::connection::Access;
use crate::error::{Error, Result};

pub(super) struct Session {
    client: Client,
    /// It owns the socket, and is gone once the session is closed.
    driver: RefCell<Option<Driver>>,
}

impl Session {
    pub(super) fn connect(
        database: &Postgres,
        on_notification: impl Fn(Notification) + Send + 'static,
    ) -> Result<Self> {
        let driver = Driver::new()?;
        // It keeps a time limit of its own for each server.
        let (client, mut socket) = driver.wait(Duration::MAX, connect(database))??;
        driver.runtime().spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message {
                    on_notification(notification);
                }
            }
        });
        Ok(Self {
            client,
            driver: RefCell::new(Some(driver)),
        })
    }

    /// Makes a session in place of one that was lost.
    pub(super) fn reconnect(database: &Postgres, access: Access) -> Result<Self> {
        // A login that worked before is expected to work again.
        let session = Self::connect(database, drop).map_err(Error::into_unavailable)?;
        if matches!(access, Access::Write)
            && session.wait(standby::LIMIT, standby::is_away(&session.client))?
        {
            return Err(Error::unavailable(
                "its commits are waiting for a synchronous standby",
            ));
        }
        Ok(session)
    }

    pub(super) fn client(&self) -> &Client {
        &self.client
    }

    /// Waits for a request made on [`client`](Self::client). Closes the session if it is lost.
    pub(super) fn wait<T: Send>(
        &self,
        limit: Duration,
        request: impl Future<Output = Result<T, tokio_postgres::Error>> + Send,
    ) -> Result<T> {
        let answer = match &*self.driver.borrow() {
            Some(driver) => driver.wait(limit, request),
            None => Err(Error::unavailable("the connection was lost")),
        };
        answer.inspect_err(|_| self.close())?.map_err(|error| {
            if is_lost(&error) {
                self.close();
                return Error::unavailable(describe(&error));
            }
            classify(&error)
        })
    }

    pub(super) fn is_broken(&self) -> bool {
        self.driver.borrow().is_none() || self.client.is_closed()
    }

    pub(super) fn close(&self) {
        self.driver.take();
    }
}

/// A runtime with no thread, which may be used and dropped even inside the application's own.
struct Driver(Option<Runtime>);

impl Driver {
    fn new() -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        Ok(Self(Some(
            runtime.map_err(|error| Error::unavailable(error.to_string()))?,
        )))
    }

    fn runtime(&self) -> &Runtime {
        self.0.as_ref().expect("it is taken only when dropped")
    }

    fn wait<T: Send>(&self, limit: Duration, work: impl Future<Output = T> + Send) -> Result<T> {
        let block = || {
            self.runtime()
                .block_on(async { tokio::time::timeout(limit, work).await })
        };
        let outcome = if Handle::try_current().is_ok() {
            // Tokio panics if one runtime blocks on a thread of another.
            std::thread::scope(|scope| scope.spawn(block).join())
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        } else {
            block()
        };
        outcome.map_err(|_| Error::unavailable(format!("no answer within {limit:?}")))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
