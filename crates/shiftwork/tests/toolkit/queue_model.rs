//! The three queues beside one simple model: a list, from which the least due item is taken.

use std::cmp::Ordering;

use proptest::collection::vec;
use proptest::prelude::*;
use shiftwork::{DelayQueue, PriorityQueue, PutError, Queue, TakeError, sim, time};

use crate::support::*;

/// Items are equal when their ranks are, so a test must look at the serial numbers.
#[derive(Clone, Copy, Debug, Eq)]
struct Item {
    rank: u64,
    serial: usize,
}

impl Ord for Item {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank.cmp(&other.rank)
    }
}

impl PartialOrd for Item {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        self.rank == other.rank
    }
}

#[derive(Clone, Debug)]
enum Step {
    /// Tries to put an item of each rank, which is also its delay in seconds.
    Put(Vec<u64>),
    Take(usize),
    SetCapacity(usize),
    Sleep(u64),
    Close,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    // The long runs cross the ring's blocks.
    let step = prop_oneof![
        30 => vec(0..4u64, 1..8).prop_map(Step::Put),
        1 => vec(0..4u64, 600).prop_map(Step::Put),
        25 => (1..8usize).prop_map(Step::Take),
        1 => Just(Step::Take(600)),
        8 => prop_oneof![1..20usize, Just(usize::MAX)].prop_map(Step::SetCapacity),
        8 => (0..3u64).prop_map(Step::Sleep),
        1 => Just(Step::Close),
    ];
    vec(step, 1..60)
}

#[derive(Default)]
struct Model {
    /// For each item: its place in the order, the second at which it is due, and its serial number.
    items: Vec<(u64, u64, usize)>,
    capacity: usize,
    closed: bool,
    now: u64,
}

impl Model {
    fn put(&mut self, (order, due): (u64, u64), item: Item) -> Result<(), PutError<Item>> {
        if self.closed {
            return Err(PutError::Closed(item));
        }
        if self.items.len() >= self.capacity {
            return Err(PutError::Full(item));
        }
        let place = self.items.partition_point(|other| other.0 <= order);
        self.items.insert(place, (order, due, item.serial));
        Ok(())
    }

    fn take(&mut self) -> Result<usize, TakeError> {
        match self.items.first() {
            Some(&(_, due, _)) if due <= self.now => Ok(self.items.remove(0).2),
            None if self.closed => Err(TakeError::Closed),
            _ => Err(TakeError::Empty),
        }
    }
}

/// `$place` gives an item's order and due time, from its rank and the present second.
macro_rules! agrees_with_the_model {
    ($test:ident, $kind:ident, $put:expr, $place:expr) => {
        proptest! {
            #![proptest_config(seeded(128))]
            #[test]
            fn $test(capacity in 1..20usize, steps in steps()) {
                sim::run(|| {
                    let queue = $kind::<Item>::bounded(capacity);
                    let mut model = Model { capacity, ..Model::default() };
                    let mut serials = 0..;
                    for step in steps {
                        match step {
                            Step::Put(ranks) => {
                                for (rank, serial) in ranks.into_iter().zip(&mut serials) {
                                    let item = Item { rank, serial };
                                    assert_eq!($put(&queue, item), model.put($place(rank, model.now), item));
                                }
                            }
                            Step::Take(count) => {
                                for _ in 0..count {
                                    assert_eq!(queue.try_take().map(|item| item.serial), model.take());
                                }
                            }
                            Step::SetCapacity(capacity) => {
                                queue.set_capacity(capacity);
                                model.capacity = capacity;
                            }
                            Step::Sleep(seconds) => {
                                time::sleep(secs(seconds));
                                model.now += seconds;
                            }
                            Step::Close => {
                                queue.close();
                                model.closed = true;
                            }
                        }
                        assert_eq!(queue.len(), model.items.len());
                    }
                });
            }
        }
    };
}

agrees_with_the_model!(
    queue_is_first_in_first_out,
    Queue,
    Queue::try_put,
    |_, _| (0, 0)
);

agrees_with_the_model!(
    priority_queue_is_least_first_with_ties_in_order_of_arrival,
    PriorityQueue,
    PriorityQueue::try_put,
    |rank, _| (rank, 0)
);

agrees_with_the_model!(
    delay_queue_is_earliest_first_and_never_early,
    DelayQueue,
    |queue: &DelayQueue<Item>, item: Item| queue.try_put(item, secs(item.rank)),
    |rank, now| (now + rank, now + rank)
);

proptest! {
    #![proptest_config(seeded(48))]

    /// A lost wake-up shows as a deadlock report.
    #[test]
    fn any_mix_of_waiting_producers_and_consumers_passes_each_item_once(
        capacities in vec(prop_oneof![0..3usize, 60..70usize], 1..4),
        batch_sizes_in in vec(1..100usize, 1..4),
        batch_sizes_out in vec((1..100usize, 1..5u64), 1..4),
    ) {
        const EACH: usize = 200;
        sim::run(|| {
            let queue = Queue::bounded(capacities[0]);
            let (producer, consumer) = queue.split();
            for (index, &size) in batch_sizes_in.iter().enumerate() {
                let items: Vec<_> = (index * EACH..).take(EACH).collect();
                sim::spawn(with!(producer => move || {
                    for batch in items.chunks(size) {
                        producer.put_batch(batch.to_vec()).unwrap();
                        time::sleep(millis(size as u64 % 3));
                    }
                }));
            }
            drop(producer);
            let consume = |(size, patience)| {
                sim::spawn(with!(consumer => move || {
                    let mut items = Vec::new();
                    while consumer.take_batch_timeout(&mut items, size, millis(patience)) != Err(TakeError::Closed) {}
                    items
                }))
            };
            let consumers: Vec<_> = batch_sizes_out.into_iter().map(consume).collect();
            for capacity in capacities {
                time::sleep(millis(1));
                queue.set_capacity(capacity);
            }
            let mut items: Vec<_> = consumers.into_iter().flat_map(|taker| taker.join().unwrap()).collect();
            items.sort_unstable();
            assert!(items.into_iter().eq(0..batch_sizes_in.len() * EACH));
        });
    }
}
