//! The description says what the routes do.

use serde_json::{Value, json};

use super::receiver::Receiver;
use super::rig::{Rig, message, number};
use crate::support::eventually;

#[test]
fn every_described_route_answers_as_described() {
    let rig = Rig::sqlite("");
    let document = rig.client.get("/openapi.json").json(200);
    let sent = rig.client.send(message(1, json!({ "campaign": "main" })));
    rig.client.until(&sent, "delivered");
    rig.gateway.send_inbound(&number(1), "10690001", "Thanks");
    eventually("the reply", || rig.client.items("/v1/inbound").pop());

    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let path = path.replace("{id}", &sent).replace("{name}", "main");
            let path = path.replace("{number}", &number(9));
            let listed = json!({ "numbers": [number(9)] });
            rig.client.post("/v1/opt-outs", &listed).json(200);
            let body = match path.as_str() {
                _ if operation["requestBody"].is_null() => String::new(),
                "/v1/messages" => message(2, json!({})).to_string(),
                "/v1/opt-outs" => listed.to_string(),
                _ => json!({ "messages": [message(3, json!({}))] }).to_string(),
            };
            let ask = |path: &str| {
                rig.client
                    .request(&method.to_uppercase(), path, body.as_bytes())
                    .unwrap()
            };
            let reply = ask(&path);
            assert!(
                [200, 202, 409].contains(&reply.status),
                "{method} {path}: {reply:?}"
            );
            let described = if reply.status == 409 {
                "default".to_owned()
            } else {
                reply.status.to_string()
            };
            let content_type = reply.headers["content-type"].to_str().unwrap();
            let schema = &operation["responses"][described]["content"][content_type]["schema"];
            conforms(&document, schema, &reply.json(reply.status));

            let parameters = operation["parameters"].as_array().into_iter().flatten();
            for parameter in parameters.filter(|parameter| parameter["in"] == "query") {
                let reply = ask(&format!("{path}?{}=x", parameter["name"].as_str().unwrap()));
                assert!(
                    !reply.text.contains("no such parameter"),
                    "{path}: {parameter}"
                );
            }
        }
    }
    resolve_all(&document, &document);
}

/// A generator makes a type of every object that is described in place.
#[test]
fn a_message_is_described_once() {
    let document = Rig::sqlite("").client.get("/openapi.json").text;
    for field in ["\"possible_duplicate\":", "\"complete\":", "\"total\":"] {
        assert_eq!(document.matches(field).count(), 1, "{field}");
    }
}

#[test]
fn every_event_is_as_described() {
    let receiver = Receiver::start([]);
    let rig = Rig::sqlite(&receiver.settings(""));
    let document = rig.client.get("/openapi.json").json(200);
    rig.client.send(message(1, json!({})));
    rig.gateway.send_inbound(&number(1), "10690001", "Thanks");
    rig.site.run(&["webhook", "test"]).success();
    for (name, kind) in [
        ("message", "message.delivered"),
        ("inbound", "inbound.received"),
        ("test", "webhook.test"),
    ] {
        let operation = &document["webhooks"][name]["post"];
        let schema = &operation["requestBody"]["content"]["application/json"]["schema"];
        conforms(&document, schema, &receiver.until(kind));
        let headers = operation["parameters"].as_array().unwrap();
        let sent = &receiver.requests()[0].headers;
        assert_eq!(headers.len(), 3);
        assert!((headers.iter()).all(|it| sent.contains_key(it["name"].as_str().unwrap())));
    }
}

fn resolve<'a>(document: &'a Value, schema: &'a Value) -> &'a Value {
    let Some(reference) = schema["$ref"].as_str() else {
        return schema;
    };
    document
        .pointer(&reference[1..])
        .unwrap_or_else(|| panic!("{reference} leads nowhere"))
}

fn resolve_all(document: &Value, value: &Value) {
    match resolve(document, value) {
        Value::Array(items) => items.iter().for_each(|item| resolve_all(document, item)),
        Value::Object(members) => members
            .values()
            .for_each(|member| resolve_all(document, member)),
        _ => {}
    }
}

/// Checks types, members and enumerations, which is all that the description's answers use.
fn conforms(document: &Value, schema: &Value, value: &Value) {
    let schema = resolve(document, schema);
    // A named type that may be null.
    if let Some(choices) = schema["oneOf"].as_array() {
        let suits = |it: &&Value| (it["type"] == "null") == value.is_null();
        return conforms(document, choices.iter().find(suits).unwrap(), value);
    }
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(items) => {
            items
                .iter()
                .for_each(|item| conforms(document, &schema["items"], item));
            "array"
        }
        Value::Object(members) => {
            for (name, member) in members {
                let described = schema["properties"]
                    .get(name)
                    .or(schema.get("additionalProperties"));
                conforms(
                    document,
                    described.unwrap_or_else(|| panic!("{name} is not described")),
                    member,
                );
            }
            for name in schema["required"].as_array().into_iter().flatten() {
                assert!(
                    members.contains_key(name.as_str().unwrap()),
                    "{value} lacks {name}"
                );
            }
            "object"
        }
    };
    let allows = |allowed: &Value, it: &Value| {
        allowed == it || allowed.as_array().is_some_and(|all| all.contains(it))
    };
    assert!(
        allows(&schema["type"], &json!(kind)),
        "{value} is not {schema}"
    );
    assert!(
        schema.get("enum").is_none_or(|all| allows(all, value)),
        "{value} is not in {schema}"
    );
}
