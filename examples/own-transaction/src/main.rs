//! Enqueues inside a sqlx transaction on PostgreSQL: a receipt goes out if, and only if, its order
//! is stored.
//!
//! ```sh
//! DATABASE_URL=postgres://localhost/shop cargo run --manifest-path examples/Cargo.toml -p own-transaction
//! ```

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use shiftwork_outbox::{Item, Outbox, Outcome};
use sqlx::{PgConnection, PgPool};

const TOPIC: &str = "receipts";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let url = std::env::var("DATABASE_URL").context("set DATABASE_URL")?;
    // It makes the outbox's tables. It blocks, which does no harm before any task runs.
    let outbox = Outbox::open(&url)?;
    let pool = PgPool::connect(&url).await?;
    let table =
        "CREATE TABLE IF NOT EXISTS example_orders (id BIGSERIAL PRIMARY KEY, product TEXT)";
    sqlx::query(table).execute(&pool).await?;

    let (mailer, mut mailbox) = tokio::sync::mpsc::unbounded_channel();
    // The long poll shows that it is `wake` that has the receipt sent.
    let settings = outbox
        .dispatcher(TOPIC)
        .poll_every(Duration::from_secs(3600));
    let dispatcher = settings.start_async(move |delivery| {
        let sent = mailer.send(String::from_utf8_lossy(delivery.payload()).into_owned());
        async {
            sent.map_or_else(
                |error| Outcome::Retry(error.to_string()),
                |()| Outcome::Done,
            )
        }
    })?;

    let mut tx = pool.begin().await?;
    place_order(&mut tx, "coffee").await?;
    tx.rollback().await?;

    let mut tx = pool.begin().await?;
    place_order(&mut tx, "tea").await?;
    tx.commit().await?;
    outbox.wake(TOPIC);

    let receipt = mailbox.recv().await.context("the dispatcher has ended")?;
    println!("{receipt}");
    dispatcher.stop_async().await;
    ensure!(
        receipt.ends_with("tea") && mailbox.is_empty(),
        "the coffee got a receipt"
    );
    Ok(())
}

async fn place_order(tx: &mut PgConnection, product: &str) -> Result<()> {
    let insert =
        sqlx::query_scalar("INSERT INTO example_orders (product) VALUES ($1) RETURNING id");
    let id: i64 = insert.bind(product).fetch_one(&mut *tx).await?;

    let receipt = Item::new(TOPIC, format!("Order {id} is placed: {product}"));
    let statement = receipt.key(format!("order-{id}")).postgres_statement()?;
    let query = sqlx::query(statement.sql());
    let query = statement.values().fold(query, |query, it| query.bind(it));
    query.execute(tx).await?;
    Ok(())
}

#[test]
fn only_the_committed_order_gets_a_receipt() {
    main().unwrap();
}
