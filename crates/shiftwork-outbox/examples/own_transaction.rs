//! Enqueues inside an application's own transaction, with the application's own driver: a receipt
//! goes out if, and only if, its order is stored.
//!
//! `cargo run -p shiftwork-outbox --example own_transaction`

use std::error::Error;
use std::sync::mpsc;

use rusqlite::{Connection, TransactionBehavior, params_from_iter};
use shiftwork_outbox::{Item, Outbox, Outcome};

fn place_order(shop: &mut Connection, product: &str, quantity: i64) -> Result<(), Box<dyn Error>> {
    // `BEGIN IMMEDIATE` waits for the write lock. A plain `BEGIN` that reads first cannot wait, and
    // fails with "database is locked" whenever a dispatcher commits between its read and its write.
    let tx = shop.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let number: i64 = tx.query_row("SELECT count(*) + 1 FROM orders", [], |row| row.get(0))?;
    let receipt = Item::new("receipts", format!("Thank you for {quantity} x {product}"))
        .key(format!("order-{number}"))
        .sqlite_statement()?;
    tx.execute(receipt.sql(), params_from_iter(receipt.values()))?;
    tx.execute(
        "INSERT INTO orders (product, quantity) VALUES (?, ?)",
        (product, quantity),
    )?;
    Ok(tx.commit()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let path = scratch.path().join("shop.db");
    let outbox = Outbox::open(&path)?;
    let mut shop = Connection::open(&path)?;
    shop.execute_batch(
        "CREATE TABLE orders (product TEXT, quantity INTEGER CHECK (quantity > 0))",
    )?;

    let (sent, was_sent) = mpsc::channel();
    let dispatcher = outbox.dispatcher("receipts").start(move |receipt| {
        println!("sending: {}", String::from_utf8_lossy(receipt.payload()));
        let _ = sent.send(receipt.payload().to_vec());
        Outcome::Done
    })?;

    if let Err(error) = place_order(&mut shop, "coffee", 0) {
        println!("no order, and so no receipt: {error}");
    }
    place_order(&mut shop, "tea", 2)?;
    outbox.wake("receipts");

    assert_eq!(was_sent.recv()?, b"Thank you for 2 x tea");
    dispatcher.stop();
    let receipt = outbox.find("receipts", "order-1")?.ok_or("no receipt")?;
    println!("the receipt is {}", receipt.state);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
