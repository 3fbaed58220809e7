//! A shop whose e-mail and webhooks go out through the outbox.
//!
//! ```sh
//! cargo run --manifest-path examples/Cargo.toml -p shop
//! curl 127.0.0.1:3000/orders --json '{"email": "ada@example.com", "product": "tea"}'
//! curl 127.0.0.1:3000/orders/1/payment -X POST
//! curl 127.0.0.1:7070/metrics
//! ```

mod orders;
mod sending;
#[cfg(test)]
mod tests;

use shiftwork_console::Console;
use shiftwork_outbox::Outbox;
use tokio::net::TcpListener;

use crate::orders::Shop;
use crate::sending::{Message, Reply, Transport};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let outbox = Outbox::open("shop.db")?;
    let shop = Shop::open(outbox.clone()).await?;
    sending::schedule_digest(&outbox)?;
    let send = |delivery| sending::send(Printer, delivery);
    let emails = sending::emails(&outbox).start_async(send)?;
    let webhooks = sending::webhooks(&outbox).start_async(send)?;

    let console = Console::start("127.0.0.1:7070")?;
    console.add_metrics(move || outbox.metrics());

    let listener = TcpListener::bind("127.0.0.1:3000").await?;
    println!(
        "The shop is at http://127.0.0.1:3000, and its metrics at {}/metrics",
        console.url()
    );
    axum::serve(listener, shop.routes())
        .with_graceful_shutdown(async { drop(tokio::signal::ctrl_c().await) })
        .await?;
    tokio::join!(emails.stop_async(), webhooks.stop_async());
    Ok(())
}

/// Stands where an SMTP client and an HTTP client would.
struct Printer;

impl Transport for Printer {
    async fn send(&self, message: Message) -> Reply {
        println!("{message:?}");
        Reply::Accepted
    }
}
