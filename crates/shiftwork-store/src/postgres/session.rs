//! One connection to the server, driven by the thread that waits for it.
//!
//! The asynchronous driver is used, and not its blocking wrapper, for two things that the wrapper
//! lacks: a time limit on an answer, and many statements in one round trip.

use std::cell::RefCell;
use std::error::Error as _;
use std::future::{Future, poll_fn};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio_postgres::{AsyncMessage, Client, Notification};

use super::url::Postgres;
use crate::error::{Error, ErrorKind, Result};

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
        let connecting = database.config.connect(database.tls.clone());
        let (client, mut socket) = driver
            .wait(database.connect_timeout(), connecting)?
            .map_err(|error| refusal(&error))?;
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

/// The server's own words, without the detail, which may quote a row.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(from_server), _) => from_server.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

fn io_cause(error: &tokio_postgres::Error) -> Option<&std::io::Error> {
    error.source()?.downcast_ref()
}

/// Whether this connection is of no more use. After a failover it may lead to a read-only server.
fn is_lost(error: &tokio_postgres::Error) -> bool {
    use tokio_postgres::error::Severity::{Fatal, Panic};
    match error.as_db_error() {
        Some(from_server) => {
            matches!(from_server.parsed_severity(), Some(Fatal | Panic))
                || matches!(
                    from_server.code().code().split_at_checked(2),
                    Some(("08", _) | ("25", "006"))
                )
        }
        None => error.is_closed() || io_cause(error).is_some(),
    }
}

/// Sorts a statement's error by its SQLSTATE, whose first two characters are its class.
fn classify(error: &tokio_postgres::Error) -> Error {
    let kind = match error
        .code()
        .and_then(|state| state.code().split_at_checked(2))
    {
        Some(("40", _)) => return Error::conflict(describe(error)),
        Some(("53" | "57" | "58", _) | ("55", "P03")) => ErrorKind::Unavailable,
        Some(("23", _)) => ErrorKind::Constraint,
        Some(("42", "501") | ("3F", _)) => ErrorKind::Invalid,
        _ => ErrorKind::Bug,
    };
    Error::new(kind, describe(error))
}

/// Sorts an error in connecting. A wrong login, name or certificate will not mend itself.
fn refusal(error: &tokio_postgres::Error) -> Error {
    let may_pass = match (error.code(), io_cause(error)) {
        (Some(state), _) => ["08", "53", "57"]
            .iter()
            .any(|class| state.code().starts_with(class)),
        (None, Some(cause)) => cause.kind() != std::io::ErrorKind::InvalidData,
        (None, None) => error.is_closed(),
    };
    Error::new(
        if may_pass {
            ErrorKind::Unavailable
        } else {
            ErrorKind::Invalid
        },
        describe(error),
    )
}
