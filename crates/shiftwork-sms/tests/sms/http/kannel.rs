//! Kannel's `sendsms`.

mod comparison;

use jiff::Timestamp;
use serde_json::{Value, json};
use shiftwork_carrier::simulator::Reaction;
use shiftwork_store::on_both_stores;

use super::client::Client;
use super::receiver::{ADMIN, Receiver, account, until_waiting};
use super::rig::{Rig, number};

const LOGIN: &str = "username=shop&password=shop-key";
const ACCEPTED: &str = "202 0: Accepted for delivery";
const FORBIDDEN: &str = "403 Authorization failed for sendsms";

on_both_stores!(a_dlr_url_is_called_for_what_its_mask_asks);

/// The answer's status and words.
fn ask(client: &Client, query: &str) -> String {
    let reply = client.get(&format!("/cgi-bin/sendsms?{query}"));
    format!("{} {}", reply.status, reply.text)
}

fn send(client: &Client, query: &str) -> String {
    ask(client, &format!("{LOGIN}&{query}"))
}

fn dlr_url(url: &str) -> String {
    let encoded: String = form_urlencoded::byte_serialize(url.as_bytes()).collect();
    format!("dlr-url={encoded}")
}

/// The account `shop`, which may name `receiver`.
fn shop(receiver: &Receiver) -> String {
    account("shop", &format!("callback_urls = ['{}']", receiver.url)) + ADMIN
}

fn stored(rig: &Rig) -> Vec<Value> {
    let admin = rig.client.with_key("admin-key");
    admin.items("/v1/messages?order=oldest")
}

#[test]
fn parameters_become_a_messages_fields() {
    let rig = Rig::sqlite(&format!("region = 'CN'\n{}{ADMIN}", account("shop", "")));
    let query = "to=13800138000&from=Shop&text=%4F%60%59%7D&coding=2&mclass=0&priority=3\
                 &deferred=60&validity=90&account=order-7&smsc=main&pid=0&udh=&mwi=-1&other=1";
    assert_eq!(send(&rig.client, query), ACCEPTED);
    let message = &stored(&rig)[0];
    let fields = [
        "to",
        "from",
        "text",
        "flash",
        "priority",
        "reference",
        "account",
        "status",
    ];
    assert_eq!(
        json!(fields.map(|name| &message[name])),
        json!([
            "8613800138000",
            "Shop",
            "你好",
            true,
            "urgent",
            "order-7",
            "shop",
            "scheduled"
        ])
    );
    let time = |name: &str| {
        message[name]
            .as_str()
            .unwrap()
            .parse::<Timestamp>()
            .unwrap()
    };
    let minutes = |from, to| (time(to).duration_since(time(from)).as_secs_f64() / 60.0).ceil();
    assert!((58.0..=60.0).contains(&minutes("created_at", "send_at")));
    assert_eq!(minutes("send_at", "expires_at"), 30.0);
}

#[test]
fn each_number_gets_one_message_and_a_bad_one_enters_history() {
    let rig = Rig::sqlite(&format!("region = 'US'\n{}{ADMIN}", account("shop", "")));
    // The first `+` was not escaped. Without it, the same digits are a number of the region.
    let to = "+6581234567+2025550123+nonsense+447700900123+2025550123";
    assert_eq!(send(&rig.client, &format!("to={to}&text=Hi")), ACCEPTED);
    let brief = |it: &Value| json!([it["to"], it["status"] == "failed"]);
    assert_eq!(
        json!(stored(&rig).iter().map(brief).collect::<Vec<_>>()),
        json!([
            ["+6581234567", false],
            ["12025550123", false],
            ["+447700900123", false],
            ["nonsense", true]
        ])
    );
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name_and_stores_nothing() {
    let [receiver, other] = [(); 2].map(|()| Receiver::start([]));
    let rig = Rig::sqlite(&shop(&receiver));
    let refused = |query: &str, words: &str| {
        let answer = send(&rig.client, &format!("{query}&to={}&text=Hi", number(1)));
        assert!(
            answer.starts_with(&format!("400 {words}")),
            "{query}: {answer}"
        );
    };
    for query in [
        "udh=%02%70%00",
        "binfo=x",
        "meta-data=x",
        "coding=1",
        "mclass=2",
        "mwi=0",
        "pid=64",
        "rpi=1",
        "alt-dcs=1",
        "compress=1",
    ] {
        let name = query.split('=').next().unwrap();
        refused(query, &format!("{name} field is not supported"));
    }
    refused("text=", "text field rejected");
    refused("text=caf%E9", "Charset or body misformed");
    refused("text=%4F%60%59&coding=2", "Charset or body misformed");
    refused("deferred=soon", "Deferred field misformed");
    refused("deferred=10&validity=5", "validity field rejected");
    let numbers: Vec<_> = (0..1001).map(number).collect();
    refused(
        &format!("to={}", numbers.join("+")),
        "to field has more than 1000",
    );
    refused(
        &format!("to={}&text={}", numbers[1..].join("+"), "a".repeat(5000)),
        "text field is too long for so many numbers",
    );
    let url = &receiver.url;
    for url in [
        other.url.clone(),
        format!("{url}%d"),
        format!("{url}/%P/x"),
        format!("{url}/.%B./x"),
    ] {
        refused(
            &format!("from=..&dlr-mask=1&{}", dlr_url(&url)),
            "dlr-url field rejected",
        );
    }
    let path = format!("/cgi-bin/sendsms?{LOGIN}&to={}&text=Hi", number(1));
    assert_eq!(rig.client.request("HEAD", &path, b"").unwrap().status, 405);
    assert_eq!(stored(&rig), [] as [Value; 0]);
}

#[test]
fn it_needs_an_accounts_own_key_even_on_loopback_and_its_query_is_never_logged() {
    let message = format!("to={}&text=ZEBRA", number(1));
    assert_eq!(send(&Rig::sqlite("").client, &message), FORBIDDEN);

    let reader = "[[api_key]]\nname = 'reader'\nkey = 'reader-key'\nscopes = ['read']\n";
    let limit = "[[recipient_limit]]\nmax = 1\nper = '1h'\n";
    let accounts = account("shop", "") + &account("books", "");
    let mut rig = Rig::sqlite(&format!("log.level = 'debug'\n{accounts}{reader}{limit}"));
    for login in [
        "",
        "username=shop",
        "username=shop&password=",
        "username=shop&password=books-key",
        "username=reader&password=reader-key",
    ] {
        assert_eq!(ask(&rig.client, &format!("{login}&{message}")), FORBIDDEN);
    }
    assert_eq!(
        ask(&rig.client, &format!("user=shop&pass=shop-key&{message}")),
        ACCEPTED
    );
    assert!(send(&rig.client, &message).starts_with("429 "));
    assert!(send(&rig.client, &format!("{message}&udh=ZEBRA")).starts_with("400 "));

    rig.server.process.signal("TERM");
    let log = rig.server.process.wait().stderr;
    assert!(log.contains("udh field"), "{log}");
    for secret in ["ZEBRA", "-key", &number(1)] {
        assert!(!log.contains(secret), "{log}");
    }
}

fn a_dlr_url_is_called_for_what_its_mask_asks(database: &str) {
    let [receiver, webhook] = [(); 2].map(|()| Receiver::start([]));
    let settings = webhook.settings("events = ['message.failed']") + &shop(&receiver);
    let rig = Rig::start(database, &settings);
    let url = dlr_url(&format!(
        "{}/%d?to=%p&from=%P&id=%F&by=%i&answer=%k",
        receiver.url
    ));
    let accept = Reaction::AcceptAs {
        answer: "a1".into(),
        report: "a1".into(),
    };
    let cases = [
        (accept, 31, "delivered"),
        (Reaction::Accept, 2, "delivered"),
        (Reaction::Undeliverable, 3, "undelivered"),
        (Reaction::Refuse, 2, "failed"),
    ];
    let admin = rig.client.with_key("admin-key");
    for (n, (reaction, mask, status)) in cases.into_iter().enumerate() {
        rig.gateway.script([reaction]);
        let query = format!("to=%2B{}&text=Hi&dlr-mask={mask}&{url}", number(n));
        assert_eq!(send(&rig.client, &query), ACCEPTED);
        admin.until(&admin.find("limit=1")[0], status);
        until_waiting(&admin, 0);
    }

    let lines: Vec<_> = receiver.requests().into_iter().map(|it| it.line).collect();
    let start = |kind, n| format!("GET /sms/{kind}?to=%2B{}&from=10690001&id=", number(n));
    let expected = [
        start(8, 0) + "a1&by=main&answer=ACK%2F ",
        start(1, 0) + "a1&by=main&answer=id%3Aa1 ",
        start(2, 2),
        start(16, 3) + "&by=main&answer=NACK%2F",
    ];
    assert_eq!(lines.len(), expected.len(), "{lines:?}");
    for (line, start) in lines.iter().zip(expected) {
        assert!(line.starts_with(&start), "{line} is not {start}");
    }
    assert_eq!(webhook.events().len(), 1);
}
