//! Keys, scopes, and the guard that stands in for them on loopback.

use std::fs;

use serde_json::json;
use shiftwork_store::on_both_stores;

use super::rig::{LATER, Rig, message, number, plain};
use crate::support::Site;

on_both_stores!(a_key_sees_and_touches_only_its_own_messages);

/// Each key is its name and `-0123456789abcdef`.
fn keys(keys: &[(&str, &str)]) -> String {
    let table = |(name, scopes): &(&str, &str)| {
        format!(
            "[[api_key]]\nname = '{name}'\nkey = '{}'\nscopes = [{scopes}]\n",
            key(name)
        )
    };
    keys.iter().map(table).collect()
}

fn key(name: &str) -> String {
    format!("{name}-0123456789abcdef")
}

fn a_key_sees_and_touches_only_its_own_messages(database: &str) {
    let settings = keys(&[
        ("shop", "'send', 'read'"),
        ("bank", "'send', 'read'"),
        ("ops", "'admin'"),
    ]);
    let rig = Rig::start(database, &settings);
    let [shop, bank, ops] = ["shop", "bank", "ops"].map(|name| rig.client.with_key(&key(name)));
    let same = || {
        message(
            1,
            json!({ "key": "1", "reference": "r", "campaign": "c", "send_at": LATER }),
        )
    };
    let (shops, banks) = (shop.send(same()), bank.send(same()));
    assert_ne!(shops, banks);

    let to = format!("to={}", number(1));
    for query in ["", "status=scheduled", "reference=r", "campaign=c", &to] {
        assert_eq!(shop.find(query), [shops.as_str()]);
        assert_eq!(ops.find(query), [banks.as_str(), &shops]);
    }
    shop.get(&format!("/v1/messages/{banks}"))
        .problem(404, "no such message");
    for action in ["cancel", "retry"] {
        shop.act(&format!("/v1/messages/{banks}/{action}"))
            .problem(404, "no such message");
    }
    let expired = message(
        1,
        json!({ "key": "1", "expires_at": "2001-01-01T00:00:00Z" }),
    );
    assert_eq!(bank.send(expired.clone()), banks);
    ops.post("/v1/messages", &expired).problem(422, "passed");
    ops.act(&format!("/v1/messages/{banks}/cancel")).json(200);
}

#[test]
fn every_route_needs_its_scope() {
    let scopes = ["send", "read", "inbound", "metrics", "admin"];
    let quoted = scopes.map(|scope| format!("'{scope}'"));
    let tables: Vec<_> = scopes
        .into_iter()
        .zip(quoted.iter().map(String::as_str))
        .collect();
    let rig = Rig::sqlite(&keys(&tables));
    let document = rig.client.get("/openapi.json").json(200);
    let mut routes = vec![("GET".to_owned(), "/metrics")];
    for (method, path) in [
        ("GET", "/console/status"),
        ("GET", "/console/gateways"),
        ("POST", "/console/pause"),
        ("POST", "/console/resume"),
        ("POST", "/console/gateways/{name}/pause"),
        ("POST", "/console/gateways/{name}/resume"),
    ] {
        routes.push((method.to_owned(), path));
    }
    for (path, methods) in document["paths"].as_object().unwrap() {
        routes.extend(
            methods
                .as_object()
                .unwrap()
                .keys()
                .map(|method| (method.to_uppercase(), path.as_str())),
        );
    }
    for (method, path) in routes {
        let needed = match (method.as_str(), path) {
            (_, "/healthz" | "/readyz") => {
                rig.client.get(path).json(200);
                continue;
            }
            (_, "/metrics") => "metrics",
            (_, "/v1/inbound") => "inbound",
            ("GET", _) if path.starts_with("/v1/messages") => "read",
            ("POST", _) if path.starts_with("/v1/messages") => "send",
            _ => "admin",
        };
        let body = if path.ends_with("batch") {
            json!({ "messages": [plain(1)] })
        } else {
            plain(1)
        };
        let body = if method == "POST" {
            body.to_string()
        } else {
            String::new()
        };
        let path = path.replace("{id}", "1").replace("{name}", "main");
        let ask = |client: &super::client::Client| {
            client.request(&method, &path, body.as_bytes()).unwrap()
        };
        for stranger in [rig.client.clone(), rig.client.with_key("wrong")] {
            let refused = ask(&stranger);
            refused.problem(401, "key");
            assert_eq!(refused.headers["www-authenticate"], "Bearer");
        }
        for scope in scopes {
            let status = ask(&rig.client.with_key(&key(scope))).status;
            let allowed = scope == needed || scope == "admin";
            assert_eq!(
                ![401, 403].contains(&status),
                allowed,
                "{method} {path} as {scope}: {status}"
            );
        }
    }
}

#[test]
fn without_keys_a_web_page_cannot_send() {
    let rig = Rig::sqlite("");
    for (header, value) in [
        ("Origin", "https://shop.example"),
        ("Origin", "null"),
        ("Host", "shop.example"),
    ] {
        let page = rig.client.with(header, value);
        page.post("/v1/messages", &plain(1)).problem(403, "");
        page.act("/console/pause").problem(403, "");
        page.get("/v1/messages").problem(403, "");
    }
    assert!(rig.client.find("").is_empty());
    rig.client.with("Origin", &rig.server.url).send(plain(1));
}

#[test]
fn without_keys_only_loopback_is_listened_on() {
    let site = Site::new();
    // An address set aside for documentation: no machine has it, so nothing could be bound.
    fs::write(site.path("shiftwork.toml"), "listen = '192.0.2.1:8080'").unwrap();
    site.run(&["serve"]).refused(&["api_key"]);
}
