//! Enqueues inside an application's own transaction, with the application's own driver: a receipt
//! goes out if, and only if, its order is stored.
//!
//! `cargo run -p shiftwork-outbox --example own_transaction`

use std::error::Error;
use std::sync::mpsc;

use rusqlite::Connection;
use shiftwork_outbox::{Outbox, Outcome};

fn place_order(shop: &mut Connection, product: &str, quantity: i64) -> rusqlite::Result<()> {
    let tx = shop.transaction()?;
    tx.execute(
        "INSERT INTO outbox_intake (topic, payload) VALUES ('receipts', ?)",
        [format!("Thank you for {quantity} x {product}")],
    )?;
    tx.execute(
        "INSERT INTO orders (product, quantity) VALUES (?, ?)",
        (product, quantity),
    )?;
    tx.commit()
}

fn main() -> Result<(), Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let path = scratch.path().join("shop.db");
    let outbox = Outbox::open(&path)?;
    let mut shop = Connection::open(&path)?;
    shop.execute_batch(
        "CREATE TABLE orders (product TEXT, quantity INTEGER CHECK (quantity > 0))",
    )?;

    if let Err(error) = place_order(&mut shop, "coffee", 0) {
        println!("no order, and so no receipt: {error}");
    }
    place_order(&mut shop, "tea", 2)?;

    let (sent, was_sent) = mpsc::channel();
    let dispatcher = outbox.dispatcher("receipts").start(move |receipt| {
        println!("sending: {}", String::from_utf8_lossy(receipt.payload()));
        let _ = sent.send(());
        Outcome::Done
    })?;
    was_sent.recv()?;
    dispatcher.stop();
    Ok(())
}
