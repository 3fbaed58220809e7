use serde_json::{Value, json};
use shiftwork::Pool;
use shiftwork_console::Console;

use crate::support::{ANY_PORT, Answer, request, three_to_nine};

/// Core and maximum threads, keep-alive in seconds, and queue capacity.
type Settings = (usize, usize, f64, Option<usize>);

fn settings(pool: &Pool) -> Settings {
    let stats = pool.stats();
    (
        stats.core_threads,
        stats.max_threads,
        stats.keep_alive.as_secs_f64(),
        stats.queue_capacity,
    )
}

fn body((core, max, keep_alive, capacity): Settings) -> Value {
    json!({
        "pool": "sender",
        "core_threads": core,
        "max_threads": max,
        "keep_alive_seconds": keep_alive,
        "queue_capacity": capacity,
    })
}

fn post(console: &Console, body: &Value) -> Answer {
    let headers = [("Content-Type", "application/json")];
    request(
        console,
        "POST",
        "/console/tune",
        &headers,
        &body.to_string(),
    )
}

fn tunable(pool: &Pool) -> Console {
    let console = Console::builder()
        .allow_tuning(true)
        .start(ANY_PORT)
        .unwrap();
    console.watch_pool(pool);
    console
}

#[test]
fn the_console_is_read_only_by_default() {
    let pool = three_to_nine();
    let before = settings(&pool);
    let console = Console::start(ANY_PORT).unwrap();
    console.watch_pool(&pool);
    assert_eq!(post(&console, &body((4, 16, 1.0, Some(50)))).status, 403);
    assert_eq!(settings(&pool), before);
}

#[test]
fn any_valid_settings_can_follow_any_others() {
    let pool = three_to_nine();
    let console = tunable(&pool);
    for wanted in [
        (4, 16, 2.5, Some(50)),
        (2, 2, 1.0, None),
        (0, 8, 30.0, Some(0)),
    ] {
        let answer = post(&console, &body(wanted));
        assert_eq!(answer.status, 204, "{}", answer.text);
        assert_eq!(settings(&pool), wanted);
    }
}

#[test]
fn refused_settings_change_nothing() {
    let pool = three_to_nine();
    let before = settings(&pool);
    let console = tunable(&pool);
    let refused = [
        (9, 3, 1.0, Some(50)),
        (0, 0, 1.0, Some(50)),
        (2, 8, 1.0, None),
        (2, 8, -1.0, Some(5)),
        (2, 1_000_000, 1.0, Some(5)),
    ];
    for wrong in &refused.map(body) {
        assert_eq!(post(&console, wrong).status, 422, "{wrong}");
        assert_eq!(settings(&pool), before, "{wrong}");
    }
}

#[test]
fn a_setting_that_is_left_out_stays_as_it_is() {
    let pool = three_to_nine();
    let (core, _, keep_alive, capacity) = settings(&pool);
    let console = tunable(&pool);
    let change = json!({"pool": "sender", "max_threads": 12});
    assert_eq!(post(&console, &change).status, 204);
    assert_eq!(settings(&pool), (core, 12, keep_alive, capacity));
}

#[test]
fn an_unknown_pool_is_not_found() {
    let console = Console::builder()
        .allow_tuning(true)
        .start(ANY_PORT)
        .unwrap();
    assert_eq!(post(&console, &body((1, 1, 1.0, None))).status, 404);
}
