//! The rows that measure queues. Items are 8 bytes, and their sum is checked.

use std::ops::Range;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use harness::{Bench, Measured, Round, Row, Series};
use shiftwork::Queue;
use shiftwork::queue::Select;

use crate::java;
use crate::load::{
    MICROSECOND, Machine, beside_busy_threads, compute, latencies, paced, together, xorshift,
};
use crate::metrics::{OURS, P50, P99, RATE};

const CAPACITY: usize = 1024;
const BATCH: u64 = 64;

const BATCHED: &str = "shiftwork in batches";
const CROSSFIRE: &str = "crossfire";
const CROSSBEAM: &str = "crossbeam-channel";
const STD: &str = "std";
const KANAL: &str = "kanal";
const ARRAY: &str = "ArrayBlockingQueue";
const LINKED: &str = "LinkedBlockingQueue";

/// Producers and consumers.
type Shape = (u64, u64);

const SHAPES: [Shape; 4] = [(1, 1), (2, 2), (4, 4), (8, 1)];

pub fn measure(bench: &mut Bench) {
    crossfire::detect_backoff_cfg();
    bounded(bench);
    unbounded(bench);
    busy_machine(bench);
    short_bursts(bench);
    for machine in Machine::BOTH {
        pipeline(bench, machine);
        select(bench, machine);
    }
}

/// A queue's blocking ends.
trait Ends: Sync {
    fn put(&self, item: u64);

    fn take(&self) -> u64;
}

impl Ends for Queue<u64> {
    fn put(&self, item: u64) {
        Queue::put(self, item).unwrap();
    }

    fn take(&self) -> u64 {
        Queue::take(self).unwrap()
    }
}

macro_rules! channel_ends {
    ($($pair:ty),+) => {$(
        impl Ends for $pair {
            fn put(&self, item: u64) {
                self.0.send(item).unwrap();
            }

            fn take(&self) -> u64 {
                self.1.recv().unwrap()
            }
        }
    )+};
}

type Crossfire<Flavor> = (crossfire::MTx<Flavor>, crossfire::MRx<Flavor>);

channel_ends!(
    Crossfire<crossfire::mpmc::Array<u64>>,
    Crossfire<crossfire::mpmc::List<u64>>,
    (
        crossbeam_channel::Sender<u64>,
        crossbeam_channel::Receiver<u64>
    ),
    (kanal::Sender<u64>, kanal::Receiver<u64>)
);

/// Adds every bounded Rust queue to a row. In the contender, `$make()` gives a new queue.
macro_rules! with_each_bounded {
    ($row:expr, $make:ident => $contender:expr) => {
        with_each_bounded!($row, $make => $contender,
            OURS => Queue::<u64>::bounded,
            CROSSFIRE => crossfire::mpmc::bounded_blocking::<u64>,
            CROSSBEAM => crossbeam_channel::bounded::<u64>,
            KANAL => kanal::bounded::<u64>)
    };
    ($row:expr, $make:ident => $contender:expr, $($name:ident => $bounded:expr),+) => {
        $row$(.contender($name, {
            let $make = || $bounded(CAPACITY);
            $contender
        }))+
    };
}

fn bounded(bench: &mut Bench) {
    let rows = SHAPES.map(|shape| {
        let row = with_each_bounded!(shaped_row("bounded", shape), make => one_by_one(shape, make))
            .contender(ARRAY, java_queue(ARRAY, shape))
            .contender(BATCHED, paced(move |count| in_batches(shape, count)));
        bench.measure(row)
    });
    bench.at_least(
        "queue/bounded mean ÷ crossfire",
        mean(&rows, OURS, CROSSFIRE),
        1.0,
    );
    bench.at_least(
        "queue/bounded mean ÷ crossbeam-channel",
        mean(&rows, OURS, CROSSBEAM),
        3.0,
    );
    bench.at_least(
        "queue/bounded mean in batches ÷ crossfire",
        mean(&rows, BATCHED, CROSSFIRE),
        2.0,
    );
}

fn unbounded(bench: &mut Bench) {
    let rows = SHAPES.map(|shape| {
        let row = shaped_row("unbounded", shape)
            .contender(OURS, one_by_one(shape, Queue::<u64>::unbounded))
            .contender(
                CROSSFIRE,
                one_by_one(shape, crossfire::mpmc::unbounded_blocking::<u64>),
            )
            .contender(
                CROSSBEAM,
                one_by_one(shape, crossbeam_channel::unbounded::<u64>),
            )
            .contender(KANAL, one_by_one(shape, kanal::unbounded::<u64>))
            .contender(LINKED, java_queue(LINKED, shape));
        bench.measure(row)
    });
    bench.at_least(
        "queue/unbounded mean ÷ crossbeam-channel",
        mean(&rows, OURS, CROSSBEAM),
        1.0,
    );
}

fn busy_machine(bench: &mut Bench) {
    let peers = [CROSSFIRE, CROSSBEAM, KANAL];
    let row = with_each_bounded!(shaped_row("busy", (1, 1)), make => beside_busy_threads(one_by_one((1, 1), make)))
        .contender(ARRAY, beside_busy_threads(java_queue(ARRAY, (1, 1))));
    let rates = bench.measure(row);
    bench.at_least(
        "queue/busy ÷ best Rust peer",
        rates.ratio(RATE, OURS, &peers),
        5.0,
    );

    let row = with_each_bounded!(
        Row::new("queue/busy/ping-pong", [P50, P99]),
        make => beside_busy_threads(move |round| ping_pong(round, make(), make()))
    );
    let trips = bench.measure(row);
    bench.at_most(
        "queue/busy/ping-pong p99 ÷ best Rust peer",
        trips.ratio(P99, OURS, &peers),
        0.1,
    );
}

/// The other rows' rounds are long enough for the scheduler to settle. These bursts are not.
fn short_bursts(bench: &mut Bench) {
    const BURST: Duration = Duration::from_millis(50);

    fn in_bursts(mut run: impl FnMut(Round) -> [f64; 1]) -> impl FnMut(Round) -> [f64; 1] {
        beside_busy_threads(move |round: Round| {
            let bursts = round.time.div_duration_f64(BURST).ceil();
            let time = BURST.min(round.time);
            let burst = |_| {
                thread::sleep(time / 5);
                run(Round { time, ..round })[0]
            };
            [(0..bursts as u32).map(burst).sum::<f64>() / bursts]
        })
    }

    let row = with_each_bounded!(Row::new("queue/bursts", [RATE]), make => in_bursts(one_by_one((1, 1), make)));
    let rates = bench.measure(row);
    for (peer, goal) in [(CROSSFIRE, 1.0), (CROSSBEAM, 3.0)] {
        let ratio = rates.ratio(RATE, OURS, &[peer]);
        bench.at_least(format!("queue/bursts ÷ {peer}"), ratio, goal);
    }
}

/// Four threads and three queues. Each thread computes for 50 ns to 2 µs an item, at random.
fn pipeline(bench: &mut Bench, machine: Machine) {
    /// Passes `0..count` from the first stage to the last.
    fn run<P: Fn(u64) + Send, T: Fn() -> u64 + Send>(
        count: u64,
        queue: impl Fn() -> (P, T),
    ) -> Duration {
        let steps = *MICROSECOND;
        let work = |stage: u64, item: u64| {
            let random = xorshift((4 * item + stage).wrapping_mul(0x9E37_79B9_7F4A_7C15));
            compute(steps * [50, 100, 200, 400, 800, 2000][(random % 6) as usize] / 1000);
            item
        };
        let [(put_1, take_1), (put_2, take_2), (put_3, take_3)] = [queue(), queue(), queue()];
        let start = std::time::Instant::now();
        let sum: u64 = thread::scope(|scope| {
            scope.spawn(move || (0..count).for_each(|item| put_1(work(0, item))));
            scope.spawn(move || (0..count).for_each(|_| put_2(work(1, take_1()))));
            scope.spawn(move || (0..count).for_each(|_| put_3(work(2, take_2()))));
            (0..count).map(|_| work(3, take_3())).sum()
        });
        assert_eq!(sum, count * (count - 1) / 2, "each item must arrive once");
        start.elapsed()
    }

    macro_rules! contender {
        ($pair:expr, $put:ident, $take:ident) => {
            machine.run(paced(|count| {
                run(count, || {
                    let (putter, taker) = $pair;
                    (
                        move |item| putter.$put(item).unwrap(),
                        move || taker.$take().unwrap(),
                    )
                })
            }))
        };
    }

    let name = format!("queue/pipeline/{machine}");
    // Each queue has one thread at each end, so the peers get their kinds for that.
    let row = Row::new(&name, [RATE])
        .contender(
            OURS,
            contender!(Queue::bounded(CAPACITY).split(), put, take),
        )
        .contender(
            CROSSFIRE,
            contender!(crossfire::spsc::bounded_blocking(CAPACITY), send, recv),
        )
        .contender(
            CROSSBEAM,
            contender!(crossbeam_channel::bounded(CAPACITY), send, recv),
        )
        .contender(STD, contender!(mpsc::sync_channel(CAPACITY), send, recv));
    let (rates, peers) = (bench.measure(row), [CROSSFIRE, CROSSBEAM, STD]);
    let ratio = rates.ratio(RATE, OURS, &peers);
    bench.at_least(format!("{name} ÷ best peer"), ratio, 1.5);
    let ratio = rates.worst_round_ratio(RATE, OURS, &peers);
    bench.at_least(format!("{name}, slowest round ÷ best peer's"), ratio, 1.0);
}

/// One thread takes from two queues, each of which has a producer.
fn select(bench: &mut Bench, machine: Machine) {
    fn run<Q: Ends>(
        count: u64,
        queues: [Q; 2],
        either: impl Fn(&[Q; 2]) -> u64 + Sync,
    ) -> Duration {
        let produce = |items: Range<u64>| {
            let queue = &queues[usize::from(items.start > 0)];
            items.for_each(|item| queue.put(item));
        };
        let consume = |count| (0..count).map(|_| either(&queues)).sum();
        transfer((2, 1), count, produce, consume)
    }

    let ours = |count| {
        let queues = [(); 2].map(|()| Queue::bounded(CAPACITY));
        run(count, queues, |[first, second]| {
            let select = Select::new().take(first, |item| item);
            select.take(second, |item| item).wait().unwrap()
        })
    };
    let crossbeam = |count| {
        let queues = [(); 2].map(|()| crossbeam_channel::bounded(CAPACITY));
        run(count, queues, |[(_, first), (_, second)]| {
            crossbeam_channel::select! {
                recv(first) -> item => item.unwrap(),
                recv(second) -> item => item.unwrap(),
            }
        })
    };
    let name = format!("queue/select/{machine}");
    let row = Row::new(&name, [RATE])
        .contender(OURS, machine.run(paced(ours)))
        .contender(CROSSBEAM, machine.run(paced(crossbeam)));
    let ratio = bench.measure(row).ratio(RATE, OURS, &[CROSSBEAM]);
    bench.at_least(format!("{name} ÷ {CROSSBEAM}"), ratio, 1.0);
}

fn shaped_row(kind: &str, (producers, consumers): Shape) -> Row<'static, 1> {
    Row::new(format!("queue/{kind}/{producers}p{consumers}c"), [RATE])
}

/// The geometric mean, over the shapes, of one contender's rate over another's.
fn mean(rows: &[Measured], ours: &str, peer: &str) -> Option<Series> {
    Series::geometric_mean(rows.iter().map(|row| row.ratio(RATE, ours, &[peer])))
}

fn java_queue(class: &str, (producers, consumers): Shape) -> impl FnMut(Round) -> [f64; 1] + use<> {
    java::counted(format!("queue {class} {CAPACITY} {producers} {consumers}"))
}

fn one_by_one<Q: Ends>(shape: Shape, make: impl Fn() -> Q) -> impl FnMut(Round) -> [f64; 1] {
    paced(move |count| {
        let queue = make();
        let produce = |items: Range<u64>| items.for_each(|item| queue.put(item));
        transfer(shape, count, produce, |share| {
            (0..share).map(|_| queue.take()).sum()
        })
    })
}

fn in_batches(shape: Shape, count: u64) -> Duration {
    let queue = Queue::bounded(CAPACITY);
    let produce = |items: Range<u64>| {
        for first in items.step_by(BATCH as usize) {
            queue.put_batch(first..first + BATCH).unwrap();
        }
    };
    let consume = |mut share: u64| {
        let (mut batch, mut sum) = (Vec::new(), 0);
        while share > 0 {
            share -= queue
                .take_batch(&mut batch, share.min(BATCH) as usize)
                .unwrap() as u64;
            sum += batch.drain(..).sum::<u64>();
        }
        sum
    };
    transfer(shape, count, produce, consume)
}

/// Times the passing of `0..count`. Each consumer takes an equal share, and returns its sum.
fn transfer(
    (producers, consumers): Shape,
    count: u64,
    produce: impl Fn(Range<u64>) + Sync,
    consume: impl Fn(u64) -> u64 + Sync,
) -> Duration {
    let share = count / producers;
    let (start, sums) = together(producers + consumers, |index| {
        if index < producers {
            produce(index * share..(index + 1) * share);
            0
        } else {
            consume(count / consumers)
        }
    });
    let elapsed = start.elapsed();
    assert_eq!(
        sums.iter().sum::<u64>(),
        count * (count - 1) / 2,
        "each item must arrive once"
    );
    elapsed
}

fn ping_pong<Q: Ends>(round: Round, there: Q, back: Q) -> [f64; 2] {
    const STOP: u64 = u64::MAX;
    thread::scope(|scope| {
        scope.spawn(|| {
            let pings = std::iter::repeat_with(|| there.take());
            pings
                .take_while(|&ping| ping != STOP)
                .for_each(|ping| back.put(ping));
        });
        let latencies = latencies(round, |ping| {
            there.put(ping);
            assert_eq!(back.take(), ping);
        });
        there.put(STOP);
        latencies
    })
}
