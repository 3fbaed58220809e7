//! Days pass in these tests, and none of them sleeps.

use std::cell::RefCell;
use std::io::{Read, Write};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{Request, StatusCode};
use shiftwork_console::Console;
use shiftwork_outbox::{Delivery, DispatcherBuilder, Outbox, Outcome};
use tower::ServiceExt;

use crate::orders::Shop;
use crate::sending::Message::{Digest, Paid, Placed, Receipt, Reminder};
use crate::sending::{self, Message, Reply, Transport};

const HOUR: Duration = Duration::from_hours(1);
const ADA: &str = "ada@example.com";

/// A receiver that replies as its function says.
struct Fake<F>(F);

impl<F: Fn(Message) -> Reply> Transport for Fake<F> {
    fn send(&self, message: Message) -> impl Future<Output = Reply> + Send {
        std::future::ready(self.0(message))
    }
}

struct Test {
    outbox: Outbox,
    routes: Router,
}

impl Test {
    async fn with_orders(count: usize) -> Self {
        let outbox = Outbox::temporary().unwrap();
        let routes = Shop::open(outbox.clone()).await.unwrap().routes();
        let test = Self { outbox, routes };
        for _ in 0..count {
            test.order().await;
        }
        test
    }

    async fn order(&self) {
        let order = format!(r#"{{"email": "{ADA}", "product": "tea"}}"#);
        assert_eq!(self.call("POST", "/orders", &order).await.0, StatusCode::OK);
    }

    async fn call(&self, method: &str, path: &str, json: &str) -> (StatusCode, String) {
        let request = Request::builder().method(method).uri(path);
        let request = request.header("content-type", "application/json");
        let request = request.body(Body::from(json.to_owned())).unwrap();
        let (head, body) = self
            .routes
            .clone()
            .oneshot(request)
            .await
            .unwrap()
            .into_parts();
        let body = to_bytes(body, 1 << 20).await.unwrap();
        (head.status, String::from_utf8_lossy(&body).into_owned())
    }

    /// Runs what is due, and returns the messages that the receiver has accepted.
    async fn run(
        &self,
        topic: fn(&Outbox) -> DispatcherBuilder,
        reply: impl Fn(&Message) -> Reply,
    ) -> Vec<Message> {
        let accepted = RefCell::new(Vec::new());
        let receive = |message| {
            let reply = reply(&message);
            if matches!(reply, Reply::Accepted) {
                accepted.borrow_mut().push(message);
            }
            reply
        };
        let handler = |delivery| sending::send(Fake(&receive), delivery);
        topic(&self.outbox).run_due_async(handler).await.unwrap();
        accepted.take()
    }

    async fn emails(&self) -> Vec<Message> {
        self.run(sending::emails, |_| Reply::Accepted).await
    }
}

fn receipt(order: i64) -> Message {
    let to = ADA.into();
    Receipt { to, order }
}

fn reminder(order: i64) -> Message {
    let to = ADA.into();
    Reminder { to, order }
}

#[tokio::test]
async fn receipt_is_found_at_once_and_then_sent() {
    let test = Test::with_orders(1).await;
    assert_eq!(test.call("GET", "/orders/1/receipt", "").await.1, "queued");
    assert_eq!(test.emails().await, [receipt(1)]);
    assert_eq!(test.call("GET", "/orders/1/receipt", "").await.1, "done");
}

#[tokio::test]
async fn reminder_comes_after_a_day_unless_it_is_moved_or_the_order_is_paid() {
    let test = Test::with_orders(3).await;
    let paid = test.call("POST", "/orders/2/payment", "").await;
    let moved = test.call("PUT", "/orders/3/reminder", "48").await;
    assert_eq!([paid.0, moved.0], [StatusCode::NO_CONTENT; 2]);
    assert_eq!(test.emails().await, [1, 2, 3].map(receipt));

    test.outbox.advance_clock(HOUR * 25);
    assert_eq!(test.emails().await, [reminder(1)]);
    test.outbox.advance_clock(HOUR * 24);
    assert_eq!(test.emails().await, [reminder(3)]);
}

#[tokio::test]
async fn webhook_that_is_retried_holds_back_only_its_own_order() {
    let test = Test::with_orders(2).await;
    test.call("POST", "/orders/1/payment", "").await;
    test.call("POST", "/orders/2/payment", "").await;
    let refuses_the_first = |message: &Message| match message {
        Placed { order: 1 } => Reply::Unavailable,
        _ => Reply::Accepted,
    };
    let mut sent = Vec::new();
    for _hour in 0..24 {
        sent.extend(test.run(sending::webhooks, refuses_the_first).await);
        test.outbox.advance_clock(HOUR);
    }
    assert_eq!(sent, [Placed { order: 2 }, Paid { order: 2 }]);
    let sent = test.run(sending::webhooks, |_| Reply::Accepted).await;
    assert_eq!(sent, [Placed { order: 1 }, Paid { order: 1 }]);
}

#[tokio::test]
async fn provider_that_throttles_gets_no_email_until_it_said() {
    let test = Test::with_orders(3).await;
    let throttles = |_: &_| Reply::TooManyRequests { retry_after: HOUR };
    test.run(sending::emails, throttles).await;
    test.outbox.advance_clock(HOUR / 2);
    assert_eq!(test.emails().await, []);
    test.outbox.advance_clock(HOUR / 2);
    assert_eq!(test.emails().await, [2, 3, 1].map(receipt));
}

#[tokio::test]
async fn digest_goes_out_each_morning() {
    let test = Test::with_orders(0).await;
    sending::schedule_digest(&test.outbox).unwrap();
    test.outbox.advance_clock(HOUR * 72);
    let mut digests = test.emails().await;
    // It may be eight o'clock just now, which makes a fourth.
    assert!(digests.len() == 3 || digests.len() == 4, "{digests:?}");
    digests.dedup();
    assert_eq!(digests, [Digest]);
}

#[tokio::test]
async fn payload_of_another_shape_fails_for_good() {
    let delivery = Delivery::for_test(r#"{"Refund": {"order": 1}}"#);
    let outcome = sending::send(Fake(|_| Reply::Accepted), delivery).await;
    assert!(matches!(outcome, Outcome::Failed(why) if why.contains("`Refund`")));
}

#[tokio::test]
async fn dispatcher_sends_without_waiting_for_its_poll() {
    let test = Test::with_orders(0).await;
    let (post, mut posted) = tokio::sync::mpsc::unbounded_channel();
    let receive = move |message| {
        post.send(message)
            .map_or(Reply::Unavailable, |()| Reply::Accepted)
    };
    let handler = move |delivery| sending::send(Fake(receive.clone()), delivery);
    let settings = sending::emails(&test.outbox).poll_every(HOUR);
    let dispatcher = settings.start_async(handler).unwrap();
    for order in 1..=3 {
        test.order().await;
        assert_eq!(posted.recv().await, Some(receipt(order)));
    }
    dispatcher.stop_async().await;
    assert_eq!(test.call("GET", "/orders/3/receipt", "").await.1, "done");
}

#[tokio::test]
async fn console_has_the_backlog_among_its_metrics() {
    let outbox = Test::with_orders(2).await.outbox;
    let console = Console::start("127.0.0.1:0").unwrap();
    console.add_metrics(move || outbox.metrics());

    let mut scraper = std::net::TcpStream::connect(console.address()).unwrap();
    let request = "GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n";
    scraper.write_all(request.as_bytes()).unwrap();
    let mut metrics = String::new();
    scraper.read_to_string(&mut metrics).unwrap();
    let backlog = r#"shiftwork_outbox_items{topic="webhooks",state="queued"} 2"#;
    assert!(metrics.lines().any(|line| line == backlog), "{metrics}");
}
