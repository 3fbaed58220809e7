//! An e-mail outbox, against a pretend mail server that is not always well.
//!
//! `cargo run -p shiftwork-outbox --example email [DATABASE]`

use std::error::Error;
use std::time::Duration;

use shiftwork_outbox::{Delivery, Item, Outbox, Outcome, Priority};

/// Stands in for an SMTP client: a reply code, or `None` if no reply came.
fn smtp_send(to: &str, attempt: u32) -> Option<u16> {
    match (to, attempt) {
        ("greylisted@example.com", 1) => Some(451),
        ("slow@example.com", 1) => None,
        ("nobody@example.com", _) => Some(550),
        _ => Some(250),
    }
}

fn send(delivery: &Delivery) -> Outcome {
    let mail = String::from_utf8_lossy(delivery.payload());
    let Some((to, _body)) = mail.split_once('\n') else {
        return Outcome::Failed("no recipient".into());
    };
    match smtp_send(to, delivery.attempt()) {
        Some(200..300) => Outcome::Done,
        Some(421) => Outcome::NotNow(Duration::from_secs(60)),
        Some(code @ 400..500) => Outcome::Retry(format!("SMTP {code}")),
        Some(code) => Outcome::Failed(format!("SMTP {code}")),
        // The server may have taken the mail before it fell silent.
        None => Outcome::Unknown("no reply".into()),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let location = std::env::args_os()
        .nth(1)
        .unwrap_or_else(|| scratch.path().join("mail.db").into());
    let outbox = Outbox::open(location)?;

    let names = ["customer", "greylisted", "slow", "nobody"];
    let welcome = |name| {
        Item::new("email", format!("{name}@example.com\nWelcome!")).key(format!("welcome {name}"))
    };
    let mut ids = outbox.enqueue_all(names.map(welcome))?;
    let code = Item::new("email", "customer@example.com\nYour code is 493 118");
    ids.push(
        outbox.enqueue(
            code.priority(Priority::Urgent)
                .expires_in(Duration::from_secs(600)),
        )?,
    );

    let soon = Duration::from_millis(200);
    let dispatcher = outbox
        .dispatcher("email")
        .backoff(soon)
        .unknown_after(soon)
        .start(send)?;
    for id in ids {
        while outbox
            .get(id)?
            .is_some_and(|mail| mail.finished_at.is_none())
        {
            std::thread::sleep(soon / 10);
        }
        if let Some(mail) = outbox.get(id)? {
            let repeat = if mail.possible_duplicate {
                ", possibly twice"
            } else {
                ""
            };
            let cause = mail
                .error
                .map(|error| format!(": {error}"))
                .unwrap_or_default();
            println!(
                "mail {id} is {} at attempt {}{repeat}{cause}",
                mail.state, mail.attempts
            );
        }
    }
    dispatcher.stop();
    Ok(())
}
