//! Blocking work from async code. A full pool makes the future wait, never the runtime's thread.

use std::error::Error;
use std::thread;
use std::time::Duration;

use shiftwork::{Pool, Queue};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let pool = Pool::builder()
        .name("database")
        .threads(2..=2)
        .queue_capacity(1)
        .build()?;

    let mut queries = Vec::new();
    for id in 1..=6 {
        queries.push(pool.submit_async(move || query(id)).await?);
    }
    for query in queries {
        println!("{}", query.await?);
    }

    // A queue has a thread at one end and a future at the other.
    let (producer, rows) = Queue::bounded(1).split();
    pool.execute_async(move || _ = (7..=9).try_for_each(|id| producer.put(query(id))))
        .await?;
    while let Ok(row) = rows.take_async().await {
        println!("{row}, streamed");
    }
    Ok(())
}

fn query(id: u32) -> String {
    thread::sleep(Duration::from_millis(50));
    format!("row {id} from {}", thread::current().name().unwrap_or("?"))
}
