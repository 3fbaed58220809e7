//! The routes. Each change of an order is stored in one transaction with what it sends.

use std::time::Duration;

use anyhow::Context;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use serde::Deserialize;
use shiftwork_outbox::{Enqueued, Item, Outbox};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{SqliteConnection, SqlitePool};
use tokio::task::spawn_blocking;

use crate::sending::{EMAILS, Message, WEBHOOKS};

/// It waits for the write lock. After a plain `BEGIN` and a read, a write would fail at once if a
/// dispatcher had committed in between.
const BEGIN: &str = "BEGIN IMMEDIATE";
const REMIND_AFTER_HOURS: u16 = 24;

#[derive(Clone)]
pub struct Shop {
    pool: SqlitePool,
    outbox: Outbox,
}

impl Shop {
    /// Keeps its orders in the outbox's file.
    pub async fn open(outbox: Outbox) -> anyhow::Result<Self> {
        let file = outbox.path().context("the shop runs on SQLite")?;
        let pool = SqlitePool::connect_with(SqliteConnectOptions::new().filename(file)).await?;
        let table = "CREATE TABLE IF NOT EXISTS orders (
            id INTEGER PRIMARY KEY, email TEXT NOT NULL, product TEXT NOT NULL,
            is_paid BOOLEAN NOT NULL DEFAULT FALSE)";
        sqlx::query(table).execute(&pool).await?;
        Ok(Self { pool, outbox })
    }

    pub fn routes(self) -> Router {
        Router::new()
            .route("/orders", post(place))
            .route("/orders/{order}/payment", post(pay))
            .route("/orders/{order}/reminder", put(remind))
            .route("/orders/{order}/receipt", get(receipt))
            .with_state(self)
    }
}

#[derive(Deserialize)]
struct NewOrder {
    email: String,
    product: String,
}

async fn place(State(shop): State<Shop>, Json(new): Json<NewOrder>) -> Result<Json<i64>, Error> {
    let mut tx = shop.pool.begin_with(BEGIN).await?;
    let insert =
        sqlx::query_scalar("INSERT INTO orders (email, product) VALUES (?, ?) RETURNING id");
    let insert = insert.bind(&new.email).bind(&new.product);
    let order = insert.fetch_one(&mut *tx).await?;

    let to = new.email.clone();
    let receipt = Item::json(EMAILS, &Message::Receipt { to, order })?;
    enqueue(&mut tx, receipt.key(receipt_key(order))).await?;
    enqueue(&mut tx, event(order, &Message::Placed { order })?).await?;
    let reminder = reminder(order, new.email, REMIND_AFTER_HOURS)?;
    enqueue(&mut tx, reminder).await?;
    tx.commit().await?;

    shop.outbox.wake(EMAILS);
    shop.outbox.wake(WEBHOOKS);
    Ok(Json(order))
}

async fn pay(State(shop): State<Shop>, Path(order): Path<i64>) -> Result<StatusCode, Error> {
    let mut tx = shop.pool.begin_with(BEGIN).await?;
    let update = sqlx::query("UPDATE orders SET is_paid = TRUE WHERE id = ? AND NOT is_paid");
    if update.bind(order).execute(&mut *tx).await?.rows_affected() == 0 {
        return Ok(StatusCode::NOT_FOUND);
    }
    enqueue(&mut tx, event(order, &Message::Paid { order })?).await?;
    tx.commit().await?;

    shop.outbox.wake(WEBHOOKS);
    spawn_blocking(move || shop.outbox.cancel_key(EMAILS, &reminder_key(order))).await??;
    Ok(StatusCode::NO_CONTENT)
}

/// Moves the reminder of an unpaid order to so many hours from now.
async fn remind(
    State(shop): State<Shop>,
    Path(order): Path<i64>,
    Json(hours): Json<u16>,
) -> Result<StatusCode, Error> {
    let email = sqlx::query_scalar("SELECT email FROM orders WHERE id = ? AND NOT is_paid");
    let Some(to) = email.bind(order).fetch_optional(&shop.pool).await? else {
        return Ok(StatusCode::NOT_FOUND);
    };
    let reminder = reminder(order, to, hours)?;
    Ok(match shop.outbox.enqueue_keyed_async(reminder).await? {
        Enqueued::New(_) => StatusCode::CREATED,
        _ => StatusCode::NO_CONTENT,
    })
}

/// Tells how far the receipt has got.
async fn receipt(State(shop): State<Shop>, Path(order): Path<i64>) -> Result<Response, Error> {
    let found = spawn_blocking(move || shop.outbox.find(EMAILS, &receipt_key(order))).await??;
    let state = found.map(|receipt| receipt.state.as_str());
    Ok(state.ok_or(StatusCode::NOT_FOUND).into_response())
}

async fn enqueue(tx: &mut SqliteConnection, item: Item) -> Result<(), Error> {
    let statement = item.sqlite_statement()?;
    let query = sqlx::query(statement.sql());
    let query = statement.values().fold(query, |query, it| query.bind(it));
    query.execute(tx).await?;
    Ok(())
}

/// An order's webhooks arrive in the order of its events.
fn event(order: i64, message: &Message) -> Result<Item, Error> {
    Ok(Item::json(WEBHOOKS, message)?.order_key(format!("order-{order}")))
}

fn reminder(order: i64, to: String, hours: u16) -> Result<Item, Error> {
    let item = Item::json(EMAILS, &Message::Reminder { to, order })?;
    let item = item.delay(Duration::from_hours(hours.into()));
    Ok(item.key(reminder_key(order)).replace())
}

fn reminder_key(order: i64) -> String {
    format!("reminder-{order}")
}

fn receipt_key(order: i64) -> String {
    format!("receipt-{order}")
}

struct Error(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Error {
    fn from(cause: E) -> Self {
        Self(cause.into())
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        eprintln!("a request failed: {:#}", self.0);
        StatusCode::INTERNAL_SERVER_ERROR.into_response()
    }
}
