use std::time::{Duration, Instant};

use serde_json::Value;
use shiftwork::{Pool, Queue, WhenFull};
use shiftwork_console::Console;
use shiftwork_console::seam::Server;
use ureq::http::{HeaderMap, Request};

pub(crate) const ANY_PORT: &str = "127.0.0.1:0";

pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

impl Answer {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }
}

/// A console with a server of its own, or a server that one is mounted on.
pub(crate) trait Served {
    fn url(&self) -> String;
}

impl Served for Console {
    fn url(&self) -> String {
        self.url()
    }
}

impl Served for Server {
    fn url(&self) -> String {
        self.url()
    }
}

pub(crate) fn get(console: &impl Served, path: &str) -> Answer {
    request(console, "GET", path, &[], "")
}

pub(crate) fn request(
    console: &impl Served,
    method: &str,
    path: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Answer {
    let mut request = Request::builder().method(method).uri(console.url() + path);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(Duration::from_secs(60)));
    let mut response = config
        .build()
        .new_agent()
        .run(request.body(body).unwrap())
        .unwrap();
    Answer {
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        text: response.body_mut().read_to_string().unwrap(),
    }
}

/// Asks for `path` until `pick` finds what it wants in the answer.
pub(crate) fn eventually<T>(
    console: &Console,
    path: &str,
    pick: impl Fn(&Value) -> Option<T>,
) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let json = get(console, path).json();
        if let Some(found) = pick(&json) {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up on {json:#}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Holds tasks until it is dropped. Declare it after their pool, so that it goes first.
pub(crate) struct Gate(Queue<()>);

impl Gate {
    pub(crate) fn new() -> Self {
        Self(Queue::bounded(1))
    }

    pub(crate) fn task(&self) -> impl FnOnce() + Send + use<> {
        let queue = self.0.clone();
        move || assert!(queue.take().is_err())
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.0.close();
    }
}

pub(crate) fn three_to_nine() -> Pool {
    let pool = Pool::builder()
        .name("sender")
        .threads(3..=9)
        .queue_capacity(1);
    pool.when_full(WhenFull::Reject).build().unwrap()
}
