//! The statement that enqueues an item inside an application's own transaction.

use std::fmt;

use crate::error::Result;
use crate::item::{Item, When};

const ON_POSTGRES: &str = "
INSERT INTO outbox_intake
    (topic, payload_bytes, key, order_key, priority, replaces, due_at_ms, expires_at_ms)
SELECT convert_from($1, 'UTF8'), CAST($2 AS BYTEA), convert_from($3, 'UTF8'),
    convert_from($4, 'UTF8'), convert_from($5, 'UTF8'), convert_from($6, 'UTF8') = '1',
    coalesce(CAST(convert_from($7, 'UTF8') AS BIGINT), now + CAST(convert_from($8, 'UTF8') AS BIGINT)),
    coalesce(CAST(convert_from($9, 'UTF8') AS BIGINT), now + CAST(convert_from($10, 'UTF8') AS BIGINT))
FROM (SELECT CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS BIGINT) AS now) clock";

/// 2440587.5 is the Julian day of the Unix epoch. Some drivers bind an empty blob as NULL.
const ON_SQLITE: &str = "
INSERT INTO outbox_intake
    (topic, payload_bytes, key, order_key, priority, replaces, due_at_ms, expires_at_ms)
SELECT CAST(?1 AS TEXT), coalesce(?2, x''), CAST(?3 AS TEXT),
    CAST(?4 AS TEXT), CAST(?5 AS TEXT), CAST(?6 AS INTEGER),
    coalesce(CAST(?7 AS INTEGER), now + CAST(?8 AS INTEGER)),
    coalesce(CAST(?9 AS INTEGER), now + CAST(?10 AS INTEGER))
FROM (SELECT CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) AS now)";

/// An `INSERT` and its values, for any driver. The item is sent if, and only if, the transaction
/// that runs it commits.
///
/// Every value is bytes or NULL, so one loop binds them all. Their number and meaning may change
/// between releases.
///
/// ```
/// use shiftwork_outbox::{Item, Outbox, State};
///
/// # let scratch = shiftwork_store::testing::Scratch::sqlite();
/// # let path = scratch.location();
/// let outbox = Outbox::open(path)?;
/// let mut shop = rusqlite::Connection::open(path)?;
///
/// let tx = shop.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
/// let receipt = Item::new("email", "Order 17 is placed").key("order-17").sqlite_statement()?;
/// tx.execute(receipt.sql(), rusqlite::params_from_iter(receipt.values()))?;
/// tx.commit()?;
/// outbox.wake("email");
///
/// assert_eq!(outbox.find("email", "order-17")?.unwrap().state, State::Queued);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use = "nothing is enqueued until it is executed"]
pub struct Statement {
    sql: &'static str,
    values: Vec<Option<Vec<u8>>>,
}

impl Statement {
    /// Its text, which is the same for every item.
    pub fn sql(&self) -> &'static str {
        self.sql
    }

    /// Its parameters, in order. Bind each as `BYTEA` or `BLOB`.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Option<&[u8]>> {
        self.values.iter().map(Option::as_deref)
    }
}

/// The values stay out, for the payload may be private.
impl fmt::Debug for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Statement")
            .field("sql", &self.sql)
            .finish_non_exhaustive()
    }
}

impl Item {
    /// The statement that enqueues it inside your own transaction on PostgreSQL. Fails as
    /// [`Invalid`](crate::ErrorKind::Invalid) if the item is beyond a limit.
    pub fn postgres_statement(&self) -> Result<Statement> {
        self.statement(ON_POSTGRES)
    }

    /// Like [`postgres_statement`](Self::postgres_statement), for SQLite.
    pub fn sqlite_statement(&self) -> Result<Statement> {
        self.statement(ON_SQLITE)
    }

    fn statement(&self, sql: &'static str) -> Result<Statement> {
        self.check()?;
        let text = |text: &str| Some(text.as_bytes().to_vec());
        let mut values = vec![
            text(&self.topic),
            Some(self.payload.clone()),
            self.key.as_deref().and_then(text),
            self.order_key.as_deref().and_then(text),
            text(self.priority.as_str()),
            text(if self.replaces { "1" } else { "0" }),
        ];
        for when in [self.due, self.expiry] {
            values.extend(match when {
                Some(When::At(time)) => [text(&time.to_string()), None],
                Some(When::In(span)) => [None, text(&span.to_string())],
                None => [None, None],
            });
        }
        Ok(Statement { sql, values })
    }
}
