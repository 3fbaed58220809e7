//! A caller decodes its own reply while it waits, so no pool stands between it and the I/O thread.

use std::error::Error;
use std::thread;
use std::time::Duration;

use shiftwork::task::{self, Promise};
use shiftwork::{Consumer, Inbox, InboxHandle, Queue};

struct Request {
    name: &'static str,
    caller: InboxHandle,
    reply: Promise<String>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let (connection, requests) = Queue::bounded(16).split();
    thread::spawn(|| io_thread(requests));

    let inbox = Inbox::new();
    let (reply, call) = task::promise();
    connection.put(Request {
        name: "Ada",
        caller: inbox.handle(),
        reply,
    })?;
    match inbox.run_until_timeout(call, Duration::from_secs(1)) {
        Ok(greeting) => println!("{}", greeting?),
        Err(_still_pending) => println!("no reply within a second"),
    }
    Ok(())
}

/// Stands in for the thread that reads a socket. It only passes bytes on.
fn io_thread(requests: Consumer<Request>) {
    for Request {
        name,
        caller,
        reply,
    } in requests
    {
        let bytes = format!("Hello, {name}").into_bytes();
        let decode = move || {
            println!(
                "decoding on thread {}",
                thread::current().name().unwrap_or("?")
            );
            reply.complete(String::from_utf8_lossy(&bytes).into_owned());
        };
        if caller.execute(decode).is_err() {
            println!("the caller has left");
        }
    }
}
