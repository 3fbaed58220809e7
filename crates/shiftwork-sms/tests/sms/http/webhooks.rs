//! Signed events, retried until the receiver takes them.

use serde_json::json;
use shiftwork_carrier::simulator::Reaction;
use shiftwork_store::on_both_stores;

use super::receiver::{KEY, Receiver, until_waiting};
use super::rig::{LATER, Rig, message, number, plain};
use crate::support::eventually;

on_both_stores!(
    each_outcome_and_reply_is_told_and_signed,
    an_event_is_repeated_until_it_is_taken
);

fn each_outcome_and_reply_is_told_and_signed(database: &str) {
    let receiver = Receiver::start([]);
    let rig = Rig::start(database, &receiver.settings(""));
    rig.gateway
        .script([Reaction::Undeliverable, Reaction::Refuse]);
    let lost = rig.client.send(plain(1));
    let undelivered = rig.client.until(&lost, "undelivered");
    let refused = rig.client.send(plain(2));
    let canceled = rig.client.send(message(3, json!({ "send_at": LATER })));
    rig.client
        .act(&format!("/v1/messages/{canceled}/cancel"))
        .json(200);
    rig.gateway.send_inbound(&number(1), "10690001", "好的");

    assert_eq!(receiver.until("message.undelivered")["data"], undelivered);
    assert_eq!(receiver.until("message.failed")["data"]["id"], refused);
    assert_eq!(receiver.until("message.canceled")["data"]["id"], canceled);
    let reply = receiver.until("inbound.received");
    assert_eq!(reply["data"], rig.client.items("/v1/inbound")[0]);
    assert_eq!(reply["timestamp"], reply["data"]["received_at"]);
    for request in receiver.requests() {
        assert!(request.is_signed_with(KEY));
        let time = &request.headers["webhook-timestamp"];
        assert!(
            time.parse::<i64>()
                .unwrap()
                .abs_diff(jiff::Timestamp::now().as_second())
                < 300
        );
    }
}

#[test]
fn events_show_numbers_as_the_api_does() {
    let receiver = Receiver::start([]);
    let rig = Rig::sqlite(&format!("region = 'US'\n{}", receiver.settings("")));
    rig.client
        .send(json!({"to": "+65 9123 4567", "text": "Hi"}));
    rig.gateway.send_inbound("6591234567", "10690001", "Hello");
    assert_eq!(
        receiver.until("message.delivered")["data"]["to"],
        "+6591234567"
    );
    assert_eq!(
        receiver.until("inbound.received")["data"]["from"],
        "+6591234567"
    );
}

#[test]
fn a_throttled_message_is_told_of_once_as_delivered() {
    let receiver = Receiver::start([]);
    let events = "events = ['message.delivered', 'message.failed', 'message.unknown']";
    let rig = Rig::sqlite(&receiver.settings(events));
    rig.gateway
        .script([Reaction::Status(0x58), Reaction::Status(0x58)]);
    rig.client.send(plain(1));
    assert_eq!(receiver.until("message.delivered")["data"]["attempts"], 1);
    until_waiting(&rig.client, 0);
    assert_eq!(receiver.requests().len(), 1);
}

fn an_event_is_repeated_until_it_is_taken(database: &str) {
    let redirect = "307 Moved\r\nLocation: /elsewhere";
    let receiver = Receiver::start([Some(redirect), Some("503 Busy\r\nRetry-After: 1"), None]);
    let settings = receiver.settings("events = ['message.delivered']");
    let mut rig = Rig::start(database, &format!("[retry]\nlease = '2s'\n{settings}"));
    rig.client.send(plain(1));
    eventually("the third request", || {
        (receiver.requests().len() == 3).then_some(())
    });
    rig.restart(&[]);
    until_waiting(&rig.client, 0);

    let requests = receiver.requests();
    assert_eq!(requests.len(), 4);
    for request in &requests {
        assert!(request.line.starts_with("POST /sms "));
        assert_eq!(
            request.headers["webhook-id"],
            requests[0].headers["webhook-id"]
        );
        assert_eq!(request.body, requests[0].body);
    }
}

#[test]
fn a_receiver_that_never_answers_delays_no_message() {
    let receiver = Receiver::start([None; 100]);
    let rig = Rig::sqlite(&receiver.settings("timeout = '10m'"));
    rig.client.send_all((0..20).map(plain));
    eventually("a request", || receiver.requests().pop());
    rig.client.send_all((20..50).map(plain));
    rig.client.until_count(50, "delivered");
}

#[test]
fn a_reload_adds_a_receiver_and_moves_waiting_events_to_another() {
    let (broken, mended) = (Receiver::start([Some("500 No"); 100]), Receiver::start([]));
    let rig = Rig::sqlite("");
    rig.reload(&broken.settings(""), "");
    let id = rig.client.send(plain(1));
    broken.until("message.delivered");
    let said = rig.reload(&mended.settings(""), "");
    assert!(said.contains("webhook.url: changed\n"), "{said}");
    assert_eq!(mended.until("message.delivered")["data"]["id"], id);
}
