//! What clients can take of descriptors and memory. Linux shows both, and can cap both.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::{fs, thread};

use serde_json::json;

use super::client::Client;
use super::rig::{LATER, Rig, message, plain};
use crate::support::eventually;

const ONE_GIBIBYTE: &str = "ulimit -v 1048576";

fn connect(rig: &Rig) -> TcpStream {
    TcpStream::connect(rig.server.url.trim_start_matches("http://")).unwrap()
}

fn peak_mebibytes(rig: &Rig) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", rig.server.process.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    peak.unwrap()
        .trim_end_matches("kB")
        .trim()
        .parse::<u64>()
        .unwrap()
        >> 10
}

#[test]
fn idle_connections_take_no_descriptor_from_a_gateway_and_keep_no_request_out() {
    rlimit::increase_nofile_limit(4096).unwrap();
    let mut rig = Rig::sqlite("");
    rig.restart_after("ulimit -n 1024");
    rig.server.process.wait_for_line("raise the limit");
    rig.until_logged_in();

    let _idle: Vec<_> = (0..1024).map(|_| connect(&rig)).collect();
    // Connections are accepted in order, so by now the server has had them all.
    let id = Client::new(&rig.server.url).send(plain(1));
    let open = fs::read_dir(format!("/proc/{}/fd", rig.server.process.id()));
    assert!(open.unwrap().count() < 1024 - 128);
    rig.client.until(&id, "delivered");
    let logins = rig.gateway.stats().logins;
    rig.gateway.disconnect();
    eventually("a new login", || {
        (rig.gateway.stats().logins > logins).then_some(())
    });
    rig.client.until(&rig.client.send(plain(2)), "delivered");
}

#[test]
fn a_soft_limit_on_descriptors_is_raised() {
    let mut rig = Rig::sqlite("");
    rig.restart_after("ulimit -S -n 256");
    let (soft, hard) = rlimit::Resource::NOFILE.get().unwrap();
    let mut limits = (soft, hard);
    let process = rig.server.process.id() as i32;
    rlimit::prlimit(
        process,
        rlimit::Resource::NOFILE,
        None,
        Some((&mut limits.0, &mut limits.1)),
    )
    .unwrap();
    assert!(limits.0 >= hard.min(1024 + 256), "{limits:?}");
}

#[test]
fn stalled_uploads_share_a_budget_and_keep_no_batch_out() {
    let mut rig = Rig::sqlite("");
    rig.restart_after(ONE_GIBIBYTE);
    let head = "POST /v1/messages/batch HTTP/1.1\r\nHost: localhost\r\n\
                Content-Type: application/json\r\nContent-Length: 8000000\r\n\r\n";
    let all_but_the_end = [head.as_bytes(), &vec![b' '; 7_900_000]].concat();
    let mut uploads: Vec<_> = (0..200)
        .map(|_| (connect(&rig), &all_but_the_end[..]))
        .collect();
    // Twice what the budget holds, so some must have given way.
    eventually("sixteen uploads to have stalled", || {
        for (stream, rest) in &mut uploads {
            stream.set_nonblocking(true).unwrap();
            match stream.write(rest) {
                Ok(written) => *rest = &rest[written..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => *rest = &[],
            }
        }
        (uploads.iter().filter(|(_, rest)| rest.is_empty()).count() >= 16).then_some(())
    });

    rig.client.until(&rig.client.send(plain(1)), "delivered");
    rig.client
        .send_all((0..1000).map(|n| message(n, json!({ "send_at": LATER }))));
    let peak = peak_mebibytes(&rig);
    assert!(peak < 400, "{peak} MiB");
}

#[test]
fn the_largest_requests_are_served_together_under_a_cap_on_memory() {
    let mut rig = Rig::sqlite("");
    rig.restart_after(ONE_GIBIBYTE);
    let long = json!({ "text": "长".repeat(2700), "send_at": LATER });
    let batch = json!({ "messages": Vec::from_iter((0..1000).map(|n| message(n, long.clone()))) })
        .to_string();
    assert!(batch.len() > 8_000_000);
    let client = rig.client.with("Idempotency-Key", "the same");
    thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| {
                // On a busy machine some wait too long, and are told to try again.
                eventually("the batch to be taken", || {
                    let reply = client.request("POST", "/v1/messages/batch", batch.as_bytes());
                    let served = reply.ok().filter(|reply| reply.status == 202);
                    assert!(!rig.server.process.stderr().contains("memory allocation"));
                    served
                })
            });
        }
    });
    assert_eq!(rig.client.items("/v1/messages?limit=1000").len(), 1000);
}

#[test]
fn the_longest_pages_are_read_together_under_a_cap_on_memory() {
    let mut rig = Rig::sqlite("");
    rig.restart_after(ONE_GIBIBYTE);
    rig.client
        .send_all((0..1000).map(|n| message(n, json!({ "send_at": LATER }))));
    let longest = "长".repeat(255 * 67);
    rig.execute(&format!("UPDATE sms_message SET text = '{longest}'"));
    let request = "GET /v1/messages?limit=1000 HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let readers: Vec<_> = (0..10).map(|_| connect(&rig)).collect();
    for mut reader in &readers {
        reader.write_all(request.as_bytes()).unwrap();
    }
    // None reads its page, so the later ones may be told to try again.
    let statuses = readers.iter().map(|mut reader| {
        let mut start = [0; 12];
        reader.read_exact(&mut start).unwrap();
        String::from_utf8_lossy(&start[9..]).into_owned()
    });
    let statuses: Vec<_> = statuses.collect();
    assert!(
        statuses.iter().all(|it| it == "200" || it == "503"),
        "{statuses:?}"
    );
    assert!(statuses.iter().any(|it| it == "200"), "{statuses:?}");
    rig.client.get("/healthz").json(200);
}

#[test]
fn an_error_that_quotes_the_request_is_short() {
    let rig = Rig::sqlite("");
    let huge = "é".repeat(4_000_000);
    for (bad, cause) in [
        (json!({ &huge: 1 }), "unknown field"),
        (json!({ "messages": huge }), "expected a list"),
        (
            json!({ "messages": [message(1, json!({ "send_at": huge }))] }),
            "not a time",
        ),
        (
            json!({ "messages": [message(1, json!({ "priority": huge }))] }),
            "urgent",
        ),
        (json!(huge), "expected an object"),
    ] {
        let refusal = rig.client.post("/v1/messages/batch", &bad);
        assert!(refusal.text.len() < 2000, "{} bytes", refusal.text.len());
        refusal.problem(422, cause);
    }
}
