//! Three processes with order keys and a periodic item are killed under load.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::time::{Duration, SystemTime};
use std::{env, thread};

use shiftwork_outbox::{Counts, Cron, Delivery, Item, Outbox, Outcome, State};
use shiftwork_store::testing::eventually;
use shiftwork_store::{on_both_stores, params};

use crate::process::{Logs, Process, log};
use crate::support::*;

on_both_stores!(kills_break_no_order_and_neither_lose_nor_double_an_occurrence);

const ORDER_KEYS: usize = 12;
const TICKS: &str = "ticks";
/// No live node is taken for dead within this, however slow the machine. Each node adds its number,
/// so that the trial can end the lease of one that it has killed, instead of waiting.
const LEASE_MS: i64 = 40_000;
/// Producers wait while so many items do.
const BACKLOG: u64 = 60;

fn kills_break_no_order_and_neither_lose_nor_double_an_occurrence(location: &str) {
    let kills = env::var("SHIFTWORK_TEST_KILLS").map_or(30, |it| it.parse().unwrap());
    let ((outbox, store), logs) = (open(location), Logs::new());
    let mut random = fastrand::Rng::with_seed(19);
    let start = |items| {
        let number = logs.size("joined");
        let node = Process::spawn("order_crashes::node", &[], location, &logs, items);
        eventually("the node has joined", || logs.size("joined") > number);
        (node, number)
    };
    let kill = |(node, number): (Process, u64)| {
        drop(node);
        let clean_up = store.write(move |tx| {
            let lease = LEASE_MS + number as i64;
            tx.send("DELETE FROM outbox_leases WHERE lease = $1", params![lease])?;
            // Their keys would hide an occurrence that is enqueued twice.
            tx.execute("DELETE FROM outbox_keys WHERE topic = $1", params![TICKS])
        });
        clean_up.wait().unwrap();
    };

    // The oldest comes first.
    let mut nodes = Vec::from([(); 3].map(|()| start(10_000)));
    let first_second = seconds_now() + 1;
    for _ in 0..kills {
        let goal = logs.size("attempts") + random.u64(1..400);
        eventually("more is sent", || logs.size("attempts") >= goal);
        thread::sleep(Duration::from_micros(random.u64(..2000)));
        let victim = random.usize(..3);
        // Occurrences from before the others joined are the oldest node's alone. If it died with
        // them, they would rightly count as missed.
        if victim == 0 {
            wait_for_ticks(&outbox, first_second, seconds_now());
        }
        kill(nodes.remove(victim));
        nodes.push(start(10_000));
    }
    wait_for_ticks(&outbox, first_second, seconds_now().max(first_second + 1));
    nodes.into_iter().for_each(kill);
    let (last, _) = start(0);
    eventually("all is done", || is_drained(&outbox));
    last.finish();

    let repeats = check_order(&outbox, &logs);
    let ticks = outbox.list(TICKS, State::Queued, None, usize::MAX).unwrap();
    let seconds: BTreeSet<_> = ticks.iter().map(|tick| &tick.key).collect();
    assert_eq!(seconds.len(), ticks.len(), "an occurrence is doubled");
    let (items, ticks) = (outbox.counts(TOPIC).unwrap().done, ticks.len());
    println!("{kills} kills, {items} items, {repeats} repeats, {ticks} occurrences");
}

fn is_drained(outbox: &Outbox) -> bool {
    let mut counts = outbox.counts(TOPIC).unwrap();
    counts.done = 0;
    counts == Counts::default()
}

fn seconds_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// Fails if an occurrence is lost.
fn wait_for_ticks(outbox: &Outbox, first: u64, last: u64) {
    eventually(&format!("each second up to {last} has occurred"), || {
        let ticks = outbox.list(TICKS, State::Queued, None, usize::MAX).unwrap();
        let keys: BTreeSet<_> = ticks.into_iter().filter_map(|tick| tick.key).collect();
        (first..=last).all(|second| keys.contains(&format!("tick@{second}")))
    });
}

/// Checks that each key's attempts were made in the order of the ids, that each producer's items got
/// their ids in its own order, and that nothing acknowledged is lost. Returns the number of repeats.
fn check_order(outbox: &Outbox, logs: &Logs) -> usize {
    let done = outbox.list(TOPIC, State::Done, None, usize::MAX).unwrap();
    let payload = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
    let ids: HashMap<_, _> = done
        .iter()
        .map(|it| (payload(&it.payload), it.id))
        .collect();
    let mut last_stored = HashMap::new();
    for line in logs.read("acknowledged").lines() {
        let (producer_and_key, _) = line.rsplit_once(' ').unwrap();
        let before = last_stored.insert(producer_and_key.to_owned(), ids[line]);
        assert!(before < Some(ids[line]), "{line} was stored out of order");
    }

    let attempts = logs.read("attempts");
    let (mut latest, mut arrived, mut repeats) = (HashMap::new(), BTreeSet::new(), 0);
    for line in attempts.lines() {
        let [key, id, what] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let id: i64 = id.parse().unwrap();
        let before = latest.insert(key, id);
        assert!(before <= Some(id), "{before:?} overtook {id}");
        if what != "refused" && !arrived.insert(id) {
            assert_eq!(what, "marked", "item {id} came again");
            repeats += 1;
        }
    }
    assert!(
        arrived
            .into_iter()
            .eq(done.iter().map(|it| i64::from(it.id)))
    );
    repeats
}

/// It appends to the logs: a byte to `joined` once it has its periodic item, the payload to
/// `acknowledged` for each item stored, and `ORDER_KEY ID WHAT` to `attempts`.
#[test]
#[ignore = "a process that other tests start"]
fn node() {
    let Ok(location) = env::var("NODE_LOCATION") else {
        return;
    };
    let (mut joined, attempts) = (log("joined"), log("attempts"));
    let number = joined.metadata().unwrap().len();
    let (outbox, store) = open(&location);
    let each_second = Cron::new("* * * * * *", "UTC").unwrap();
    outbox
        .every("tick", each_second, Item::new(TICKS, ""))
        .unwrap();
    joined.write_all(b".").unwrap();

    let handler = move |delivery: &Delivery| {
        let id = delivery.id();
        let seed = i64::from(id) as u64 * 99 + u64::from(delivery.attempt());
        let (what, outcome) = match fastrand::Rng::with_seed(seed).u8(..20) {
            0 => ("refused", Outcome::Retry("busy".into())),
            _ if delivery.possible_duplicate() => ("marked", Outcome::Done),
            _ => ("unmarked", Outcome::Done),
        };
        let key = str::from_utf8(delivery.payload())
            .unwrap()
            .split(' ')
            .nth(1);
        let line = format!("{} {id} {what}\n", key.unwrap());
        (&attempts).write_all(line.as_bytes()).unwrap();
        outcome
    };
    let lease = Duration::from_millis(LEASE_MS as u64 + number);
    let settings = quick(&outbox).lease(lease).max_attempts(1000);
    let dispatcher = settings.max_backoff(SOON).start(handler).unwrap();

    let items: usize = env::var("NODE_ITEMS").unwrap().parse().unwrap();
    let (mut acknowledged, mut random) = (log("acknowledged"), fastrand::Rng::with_seed(number));
    let produce = move || {
        for n in 0..items {
            eventually("there is room", || {
                outbox.counts(TOPIC).unwrap().queued < BACKLOG
            });
            let key = random.usize(..ORDER_KEYS).to_string();
            let payload = format!("{number} {key} {n}");
            let item = item(&payload).order_key(key);
            match random.bool() {
                true => drop(outbox.enqueue(item).unwrap()),
                false => commit_own(&store, [item]),
            }
            acknowledged
                .write_all(format!("{payload}\n").as_bytes())
                .unwrap();
        }
    };
    thread::spawn(produce);
    // The input ends when the test asks for a stop, or dies.
    std::io::stdin().lines().for_each(drop);
    dispatcher.stop();
}
