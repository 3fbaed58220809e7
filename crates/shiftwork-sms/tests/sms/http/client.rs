//! An HTTP client that reads every answer as JSON.

use std::time::Duration;

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

#[derive(Clone)]
pub(crate) struct Client {
    agent: ureq::Agent,
    url: String,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

impl Client {
    pub(crate) fn new(url: &str) -> Self {
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(Duration::from_secs(120)));
        let headers = vec![("Content-Type", "application/json".to_owned())];
        Self {
            agent: config.build().into(),
            url: url.to_owned(),
            headers,
        }
    }

    /// The same client, with this header in every request.
    pub(crate) fn with(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(other, _)| *other != name);
        client.headers.push((name, value.to_owned()));
        client
    }

    pub(crate) fn with_key(&self, key: &str) -> Self {
        self.with("Authorization", &format!("Bearer {key}"))
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        self.request("GET", path, b"").unwrap()
    }

    pub(crate) fn post(&self, path: &str, body: &Value) -> Reply {
        self.request("POST", path, body.to_string().as_bytes())
            .unwrap()
    }

    /// A POST with no body.
    pub(crate) fn act(&self, path: &str) -> Reply {
        self.request("POST", path, b"").unwrap()
    }

    pub(crate) fn request(
        &self,
        method: &str,
        path: &str,
        body: &[u8],
    ) -> Result<Reply, ureq::Error> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url));
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let (head, mut body) = self.agent.run(request.body(body)?)?.into_parts();
        Ok(Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            text: body.read_to_string()?,
        })
    }

    /// Sends a message, and gives its id.
    #[track_caller]
    pub(crate) fn send(&self, message: Value) -> String {
        id_of(&self.post("/v1/messages", &message).json(202))
    }

    /// Sends a batch, and gives the ids.
    #[track_caller]
    pub(crate) fn send_all(&self, messages: impl IntoIterator<Item = Value>) -> Vec<String> {
        let batch = serde_json::json!({ "messages": Vec::from_iter(messages) });
        let stored = self.post("/v1/messages/batch", &batch).json(202);
        stored["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(id_of)
            .collect()
    }

    #[track_caller]
    pub(crate) fn items(&self, path: &str) -> Vec<Value> {
        self.get(path).json(200)["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// The ids of the messages that a query string finds.
    #[track_caller]
    pub(crate) fn find(&self, query: &str) -> Vec<String> {
        self.items(&format!("/v1/messages?{query}"))
            .iter()
            .map(id_of)
            .collect()
    }

    #[track_caller]
    pub(crate) fn message(&self, id: &str) -> Value {
        self.get(&format!("/v1/messages/{id}")).json(200)
    }

    /// Waits until a message has this status.
    #[track_caller]
    pub(crate) fn until(&self, id: &str, status: &str) -> Value {
        crate::support::eventually(&format!("message {id} to be {status}"), || {
            Some(self.message(id)).filter(|message| message["status"] == status)
        })
    }

    /// Waits until this many messages have this status.
    #[track_caller]
    pub(crate) fn until_count(&self, count: usize, status: &str) {
        crate::support::eventually(&format!("{count} messages to be {status}"), || {
            (self.get("/console/status").json(200)["counts"][status] == count).then_some(())
        });
    }
}

impl Reply {
    #[track_caller]
    pub(crate) fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    /// Asserts that it is a problem in the form of RFC 9457, whose detail holds `cause`.
    #[track_caller]
    pub(crate) fn problem(&self, status: u16, cause: &str) -> Value {
        let problem = self.json(status);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!(problem["status"], status);
        assert!(
            problem["detail"].as_str().unwrap().contains(cause),
            "{cause:?} is not in {problem}"
        );
        problem
    }
}

pub(crate) fn id_of(message: &Value) -> String {
    message["id"].as_str().unwrap().to_owned()
}
