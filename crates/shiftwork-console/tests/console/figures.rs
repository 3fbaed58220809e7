use std::time::Duration;

use serde_json::{Value, json};
use shiftwork::{DelayQueue, Platform, Pool, PriorityQueue, Queue, Timer};
use shiftwork_console::Console;

use crate::support::{ANY_PORT, Gate, eventually, get, three_to_nine};

fn names(console: &Console, kind: &str) -> Vec<Value> {
    let figures = get(console, "/metrics.json").json();
    figures[kind]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["name"].clone())
        .collect()
}

fn assert_metrics(console: &Console, expected: &[&str]) {
    let text = get(console, "/metrics").text;
    for line in expected {
        assert!(
            text.lines().any(|found| found == *line),
            "no `{line}` in:\n{text}"
        );
    }
}

#[test]
fn added_metrics_are_read_at_each_scrape_beside_the_consoles_own() {
    let (queue, console) = (Queue::bounded(3), Console::start(ANY_PORT).unwrap());
    console.watch_queue("orders", &queue);
    let orders = queue.clone();
    console.add_metrics(move || format!("shop_orders {}", orders.len()));
    console.add_metrics(|| "shop_open 1\n".to_owned());
    assert_metrics(&console, &["shop_orders 0", "shop_open 1"]);
    queue.put(()).unwrap();
    let depth = r#"shiftwork_queue_depth{queue="orders"} 1"#;
    assert_metrics(&console, &["shop_orders 1", depth]);
}

#[test]
fn a_full_pool_shows_in_json_and_in_metrics() {
    let (pool, gate) = (three_to_nine(), Gate::new());
    let console = Console::start(ANY_PORT).unwrap();
    console.watch_pool(&pool);
    let accepted = (0..12)
        .filter(|_| pool.execute(gate.task()).is_ok())
        .count();
    assert_eq!(accepted, 10);

    let shown = eventually(&console, "/metrics.json", |figures| {
        Some(figures["pools"][0].clone()).filter(|pool| pool["active_threads"] == 9)
    });
    let fields = [
        "threads",
        "core_threads",
        "max_threads",
        "queued",
        "queue_capacity",
        "rejected",
    ];
    assert_eq!(fields.map(|field| shown[field].clone()), [9, 3, 9, 1, 1, 2]);
    assert_eq!(shown["workers"].as_array().unwrap().len(), 9);
    assert_metrics(
        &console,
        &[
            "# TYPE shiftwork_pool_threads gauge",
            r#"shiftwork_pool_threads{pool="sender"} 9"#,
            "# TYPE shiftwork_pool_tasks_rejected_total counter",
            r#"shiftwork_pool_tasks_rejected_total{pool="sender"} 2"#,
        ],
    );
}

#[test]
fn a_task_past_the_pools_limit_is_marked_stuck() {
    let pool = Pool::builder()
        .name("slow")
        .on_stuck(Duration::from_millis(50), |_| {})
        .build()
        .unwrap();
    let gate = Gate::new();
    let console = Console::start(ANY_PORT).unwrap();
    console.watch_pool(&pool);
    pool.task()
        .name("yearly report")
        .execute(gate.task())
        .unwrap();

    let worker = eventually(&console, "/metrics.json", |figures| {
        Some(figures["pools"][0]["workers"][0].clone()).filter(|worker| worker["state"] == "stuck")
    });
    assert_eq!(
        [&worker["name"], &worker["task"]],
        ["slow-1", "yearly report"]
    );
    assert!(worker["running_seconds"].as_f64().unwrap() >= 0.05);
    assert_metrics(
        &console,
        &[r#"shiftwork_pool_stuck_threads{pool="slow"} 1"#],
    );
}

#[test]
fn a_timing_lands_in_a_bucket_above_it() {
    let pool = Pool::builder().name("p").build().unwrap();
    let console = Console::start(ANY_PORT).unwrap();
    console.watch_pool(&pool);
    pool.task()
        .name("timed")
        .execute(|| std::thread::sleep(Duration::from_millis(11)))
        .unwrap();

    eventually(&console, "/metrics.json", |figures| {
        figures["pools"][0]["run_seconds"]["p50"].as_f64()
    });
    assert_metrics(
        &console,
        &[
            r#"shiftwork_pool_task_run_seconds_bucket{pool="p",le="0.01"} 0"#,
            r#"shiftwork_pool_task_run_seconds_bucket{pool="p",le="600"} 1"#,
            r#"shiftwork_pool_task_run_seconds_count{pool="p"} 1"#,
        ],
    );
}

#[test]
fn a_platforms_later_pools_appear_and_nothing_appears_twice() {
    let platform = Platform::new();
    let console = Console::start(ANY_PORT).unwrap();
    console.watch_platform(&platform);
    console.watch_platform(&platform);
    let later = platform.pool("later", |pool| pool).unwrap();
    assert_eq!(
        names(&console, "pools"),
        [platform.workers().name(), "later"]
    );

    let namesake = Pool::builder().name("later").build().unwrap();
    console.watch_pool(&later);
    console.watch_pool(&namesake);
    assert_eq!(names(&console, "pools")[1..], ["later", "later#2"]);
    assert_eq!(names(&console, "timers").len(), 1);
}

#[test]
fn a_watched_pool_still_ends_when_it_is_dropped() {
    let console = Console::start(ANY_PORT).unwrap();
    let pool = three_to_nine();
    console.watch_pool(&pool);
    pool.execute(|| {}).unwrap();
    drop(pool);
    let shown = &get(&console, "/metrics.json").json()["pools"][0];
    assert_eq!(
        [&shown["shut_down"], &shown["threads"]],
        [&json!(true), &json!(0)]
    );
}

#[test]
fn queues_and_timers_show_their_depth_under_any_name() {
    let console = Console::start(ANY_PORT).unwrap();
    let (queue, timer) = (Queue::bounded(5), Timer::builder().name("alarms").build());
    queue.put(1).unwrap();
    timer.after(Duration::from_secs(3600), || {}).unwrap();
    console.watch_queue("a \"b\"\n\\上传", &queue);
    console.watch_queue("ranked", &PriorityQueue::<u8>::unbounded());
    console.watch_queue("delayed", &DelayQueue::<u8>::unbounded());
    console.watch_timer(&timer);

    assert_metrics(
        &console,
        &[
            r#"shiftwork_queue_depth{queue="a \"b\"\n\\上传"} 1"#,
            r#"shiftwork_queue_capacity{queue="a \"b\"\n\\上传"} 5"#,
            r#"shiftwork_queue_depth{queue="ranked"} 0"#,
            r#"shiftwork_timer_pending_tasks{timer="alarms"} 1"#,
        ],
    );
    assert!(
        !get(&console, "/metrics")
            .text
            .contains(r#"capacity{queue="ranked"}"#)
    );
}

#[test]
fn history_is_recorded_and_a_page_gets_only_what_it_lacks() {
    let console = Console::start(ANY_PORT).unwrap();
    let queue = Queue::unbounded();
    queue.put_batch(0..7).unwrap();
    console.watch_queue("jobs", &queue);

    let time = eventually(&console, "/console/update", |update| {
        let point = update["history"]["points"].as_array()?.last()?;
        point["time"]
            .as_u64()
            .filter(|_| point["queues"][0]["depth"] == 7)
    });
    let next = eventually(
        &console,
        &format!("/console/update?after={time}"),
        |update| update["history"]["points"][0]["time"].as_u64(),
    );
    assert!(next > time);
}

#[test]
fn a_run_that_its_executor_never_takes_shows_as_dropped() {
    let console = Console::start(ANY_PORT).unwrap();
    let gone = Pool::single().handle();
    let timer = Timer::builder().name("alarms").run_on(gone).build();
    console.watch_timer(&timer);
    let run = timer.submit_after(Duration::ZERO, || {}).unwrap();
    assert!(run.join().is_err());

    assert_metrics(
        &console,
        &[r#"shiftwork_timer_tasks_dropped_total{timer="alarms"} 1"#],
    );
    let figures = get(&console, "/metrics.json").json();
    assert_eq!(figures["timers"][0]["dropped"], 1);
}
