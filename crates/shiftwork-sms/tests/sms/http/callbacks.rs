//! Each account's own webhook, and the callbacks that its requests name.

use serde_json::{Value, json};
use shiftwork_store::on_both_stores;

use super::receiver::{ADMIN, KEY, Receiver, Request, account, secret, until_waiting};
use super::rig::{LATER, Rig, message, number, plain};

const DELIVERED: &str = "events = ['message.delivered', 'inbound.received']";

on_both_stores!(
    an_event_goes_to_one_receiver_under_its_own_accounts_secret,
    receivers_that_hang_or_are_down_delay_no_other
);

/// An account's `webhook`, whose key is the account's name.
fn webhook(name: &str, receiver: &Receiver, more: &str) -> String {
    let (url, secret) = (&receiver.url, secret(name.as_bytes()));
    format!("webhook = {{ url = '{url}', secret = '{secret}', {more} }}\n")
}

fn callback_urls(receiver: &Receiver) -> String {
    format!("callback_urls = ['{}']\n", receiver.url)
}

fn an_event_goes_to_one_receiver_under_its_own_accounts_secret(database: &str) {
    let [shared, own, callback, unsigned] = [(); 4].map(|()| Receiver::start([]));
    let fresh = webhook("fresh", &own, DELIVERED) + &callback_urls(&callback) + "extension = '02'";
    let settings = [
        shared.settings(DELIVERED),
        ADMIN.into(),
        account("fresh", &fresh),
        account("books", &callback_urls(&unsigned)),
    ];
    let rig = Rig::start(database, &settings.concat());
    let [admin, fresh, books] =
        ["admin-key", "fresh-key", "books-key"].map(|it| rig.client.with_key(it));
    let called = |receiver: &Receiver| json!({ "callback_url": format!("{}/7?a=b", receiver.url) });
    let of_own = fresh.send(plain(1));
    let of_shared = books.send(plain(2));
    let of_callback = fresh.send(message(3, called(&callback)));
    let of_unsigned = books.send(message(4, called(&unsigned)));
    rig.gateway.send_inbound(&number(9), "1069000102", "Hello");

    // Another account can neither read where a message's events go, nor cause one, nor count them.
    let path = format!("/v1/messages/{of_callback}");
    for reply in [
        books.get(&path),
        books.act(&format!("{path}/cancel")),
        books.act(&format!("{path}/retry")),
    ] {
        reply.problem(404, "no such message");
    }
    assert_eq!(books.get("/metrics").status, 401);

    let ids = [
        (&own, of_own),
        (&shared, of_shared),
        (&callback, of_callback),
        (&unsigned, of_unsigned),
    ];
    for (receiver, id) in ids {
        let event = receiver.until("message.delivered");
        assert_eq!(event["data"], admin.message(&id));
    }
    assert_eq!(own.until("inbound.received")["data"]["account"], "fresh");
    until_waiting(&admin, 0);
    for (receiver, count, key) in [
        (&shared, 1, KEY),
        (&own, 2, b"fresh"),
        (&callback, 1, b"fresh"),
    ] {
        let requests = receiver.requests();
        assert_eq!(requests.len(), count);
        assert!(requests.iter().all(|it| it.is_signed_with(key)));
    }
    let listed = rig
        .site
        .run(&["webhook", "list", "--account", "books", "--format", "jsonl"]);
    let listed = listed.success().json_lines();
    assert!(listed.len() >= 2 && listed.iter().all(|it| it["account"] == "books"));
    assert_eq!(callback.requests()[0].line, "POST /sms/7?a=b HTTP/1.1");
    let is_signed = |it: &Request| it.headers.contains_key("webhook-signature");
    assert!(!unsigned.requests().iter().any(is_signed));
}

#[test]
fn a_callback_outside_the_accounts_own_urls_is_refused() {
    let [allowed, other] = [(); 2].map(|()| Receiver::start([]));
    let settings = [
        "strict_keys = true\n".into(),
        ADMIN.into(),
        account("fresh", &callback_urls(&allowed)),
        account("books", &callback_urls(&other)),
        account("bare", ""),
    ];
    let rig = Rig::sqlite(&settings.concat());
    let post = |key: &str, url: &str| {
        let message = message(1, json!({ "callback_url": url, "key": "k" }));
        rig.client.with_key(key).post("/v1/messages", &message)
    };
    let url = &allowed.url;
    for (key, url, cause) in [
        ("fresh-key", other.url.clone(), "not under"),
        ("fresh-key", format!("{url}2"), "not under"),
        ("fresh-key", format!("{url}/%2e%2e/admin"), "`..`"),
        ("fresh-key", format!("{url}/{}", "x".repeat(2000)), "longer"),
        ("fresh-key", "sms".into(), "not an http"),
        ("bare-key", url.clone(), "not under"),
        ("admin-key", url.clone(), "only an [account]"),
    ] {
        assert_eq!(post(key, &url).problem(422, cause)["field"], "callback_url");
    }
    let admin = rig.client.with_key("admin-key");
    assert_eq!(admin.items("/v1/messages"), [] as [Value; 0]);

    assert_eq!(post("fresh-key", url).json(202)["callback_url"], *url);
    post("fresh-key", url).json(202);
    post("fresh-key", &format!("{url}/other")).problem(422, "another message");
}

#[test]
fn a_callback_follows_no_redirect_and_stops_when_the_settings_no_longer_allow_it() {
    let receiver = Receiver::broken(Some("307 Moved\r\nLocation: /elsewhere"));
    let allowed = callback_urls(&receiver);
    let mut rig = Rig::sqlite(&account("fresh", &allowed));
    let client = rig.client.with_key("fresh-key");
    let id = client.send(message(
        1,
        json!({ "callback_url": receiver.url, "send_at": LATER }),
    ));
    client.act(&format!("/v1/messages/{id}/cancel")).json(200);
    let requests = receiver.until_count(2);
    assert!(requests.iter().all(|it| it.line == "POST /sms HTTP/1.1"));

    rig.edit_settings(&allowed, &allowed.replace("/sms", "/other"));
    rig.restart(&[]);
    rig.site
        .run(&["webhook", "resend", "--state", "waiting"])
        .success();
    super::events::until_status_says(&rig, "not under the `callback_urls`");
}

fn receivers_that_hang_or_are_down_delay_no_other(database: &str) {
    let (hung, down) = (Receiver::broken(None), Receiver::broken(Some("503 Down")));
    let healthy = Receiver::start([]);
    let patient = format!("timeout = '10m', {DELIVERED}");
    // At eight requests each, these would take every thread.
    let stuck: Vec<_> = (0..9).map(|n| format!("stuck{n}")).collect();
    let mut settings = ADMIN.to_owned();
    settings.extend(
        stuck
            .iter()
            .map(|it| account(it, &webhook(it, &hung, &patient))),
    );
    settings += &account("down", &webhook("down", &down, DELIVERED));
    settings += &account("fresh", &webhook("fresh", &healthy, DELIVERED));
    let rig = Rig::start(database, &settings);
    let client = |name: &str| rig.client.with_key(&format!("{name}-key"));
    client("down").send_all((0..400).map(plain));
    for name in &stuck {
        client(name).send_all((0..10).map(plain));
    }
    until_waiting(&client("admin"), 490);

    client("fresh").send_all((0..50).map(plain));
    healthy.until_count(50);
    until_waiting(&client("admin"), 490);
    assert!(hung.requests().len() <= 32 + stuck.len());
    down.until_count(32);
    // Were each tried by itself, all 400 would have been by now.
    assert!(down.requests().len() < 100);

    down.mend();
    until_waiting(&client("admin"), 90);
}
