//! `Queue` and its counted ends.

use std::pin::pin;
use std::sync::Arc;
use std::task::Context;
use std::thread;
use std::time::Duration;

use shiftwork::{PutError, Queue, TakeError, TaskError, sim, task, time};

use crate::support::*;

fn filled(capacity: usize) -> Queue<usize> {
    let queue = Queue::bounded(capacity);
    queue.put_batch(0..capacity).unwrap();
    queue
}

sim_tests! {
    fn a_full_queue_hands_the_item_back() {
        let queue = filled(2);
        assert_eq!(takes(secs(0), || queue.try_put(7)), Err(PutError::Full(7)));
        assert_eq!(takes(secs(3), || queue.put_timeout(8, secs(3))), Err(PutError::Full(8)));
        assert_eq!((queue.len(), queue.capacity()), (2, Some(2)));
    }

    fn a_timed_take_waits_its_whole_time_but_returns_promptly_on_a_put() {
        let queue = Queue::bounded(1);
        assert_eq!(takes(secs(5), || queue.take_timeout(secs(5))), Err(TakeError::Empty));
        sim::spawn(with!(queue => move || {
            time::sleep(secs(1));
            queue.put(7).unwrap();
        }));
        assert_eq!(takes(secs(1), || queue.take_timeout(secs(5))), Ok(7));
    }

    fn the_longest_timeout_is_a_plain_wait() {
        let queue = filled(1);
        let putter = blocked(with!(queue => move || queue.put_timeout(1, Duration::MAX)));
        assert_eq!(queue.take(), Ok(0));
        assert_eq!(queue.take_timeout(Duration::MAX), Ok(1));
        assert_eq!(promptly(putter), Ok(()));
    }

    fn one_take_releases_one_blocked_producer_at_any_capacity() {
        for capacity in [1, 2, 63, 64, 1024] {
            let queue = filled(capacity);
            let putters = [0, 1].map(|item| blocked(with!(queue => move || queue.put(item))));
            for released in [1, 2] {
                queue.take().unwrap();
                sim::settle();
                assert_eq!(putters.iter().filter(|putter| putter.is_finished()).count(), released);
                assert_eq!(queue.len(), capacity);
            }
        }
    }

    fn a_batch_wakes_a_taker_for_each_item() {
        let queue = Queue::unbounded();
        let takers = [(); 5].map(|()| blocked(with!(queue => move || queue.take().unwrap())));
        queue.put_batch(0..5).unwrap();
        assert_eq!(takers.map(promptly), [0, 1, 2, 3, 4], "the longest waiter comes first");
    }

    fn close_wakes_everyone_and_keeps_what_is_inside() {
        let (full, empty) = (filled(1), Queue::<u8>::bounded(1));
        let putters = [7, 8].map(|item| blocked(with!(full => move || full.put(item))));
        let takers = [(); 2].map(|()| blocked(with!(empty => move || empty.take())));
        full.close();
        empty.close();
        assert_eq!(putters.map(promptly), [Err(PutError::Closed(7)), Err(PutError::Closed(8))]);
        assert_eq!(takers.map(promptly), [Err(TakeError::Closed); 2]);
        assert_eq!(full.iter().collect::<Vec<_>>(), [0]);
        assert_eq!(full.try_take(), Err(TakeError::Closed));
    }

    fn growing_releases_producers_and_shrinking_loses_nothing() {
        let queue = filled(1);
        let putters = [1, 1].map(|item| blocked(with!(queue => move || queue.put(item))));
        queue.set_capacity(3);
        assert_eq!(putters.map(promptly), [Ok(()); 2]);

        queue.set_capacity(1);
        let putter = blocked(with!(queue => move || queue.put(2)));
        assert_eq!((queue.take(), queue.take()), (Ok(0), Ok(1)));
        sim::settle();
        assert!(!putter.is_finished());
        assert_eq!((queue.take(), queue.take()), (Ok(1), Ok(2)));
    }

    fn a_hand_off_queue_is_both_empty_and_full() {
        let queue = Queue::bounded(0);
        assert_eq!(queue.try_put(1), Err(PutError::Full(1)));
        assert_eq!(queue.try_take(), Err(TakeError::Empty));
        let taker = blocked(with!(queue => move || queue.take()));
        assert_eq!(queue.try_put(2), Ok(()));
        assert_eq!(queue.try_put(3), Err(PutError::Full(3)));
        assert_eq!(queue.len(), 0);
        assert_eq!(promptly(taker), Ok(2));
    }

    fn a_hand_off_put_waits_for_its_taker() {
        let queue = Queue::bounded(0);
        let putter = blocked(with!(queue => move || queue.put(7)));
        assert_eq!(queue.len(), 0);
        assert_eq!(takes(secs(0), || queue.take()), Ok(7));
        assert_eq!(promptly(putter), Ok(()));
    }

    fn a_take_that_does_not_wait_meets_a_waiting_hand_off_put() {
        let queue = Queue::bounded(0);
        let putter = blocked(with!(queue => move || queue.put(7)));
        let taken = queue.try_take();
        queue.close();
        assert_eq!((taken, promptly(putter)), (Ok(7), Ok(())));
    }

    fn one_side_owns_a_hand_off_that_is_taken_as_the_putter_gives_up() {
        for _ in 0..200 {
            let queue = Queue::bounded(0);
            let putter = blocked(with!(queue => move || queue.put_timeout(7, secs(1))));
            time::sleep(secs(1));
            assert_eq!(queue.try_take().is_ok(), promptly(putter).is_ok());
            assert_eq!(queue.try_take(), Err(TakeError::Empty));
        }
    }

    fn one_side_owns_a_hand_off_that_is_offered_as_the_taker_gives_up() {
        for _ in 0..200 {
            let queue = Queue::bounded(0);
            let taker = blocked(with!(queue => move || queue.take_timeout(secs(1))));
            time::sleep(secs(1));
            let offered = queue.try_put(7);
            assert_eq!(offered.is_ok(), promptly(taker).is_ok());
            assert_eq!(queue.try_take(), Err(TakeError::Empty));
        }
    }

    fn taking_a_batch_releases_producers_and_a_limit_of_0_moves_nothing() {
        let queue = filled(3);
        let putters = [3, 3].map(|item| blocked(with!(queue => move || queue.put(item))));
        let mut items = vec![9];
        assert_eq!(queue.take_batch(&mut items, 0), Ok(0));
        assert_eq!(queue.take_batch(&mut items, 2), Ok(2));
        assert_eq!(items, [9, 0, 1]);
        assert_eq!(putters.map(promptly), [Ok(()); 2]);
    }

    fn a_batch_waits_only_for_its_first_item() {
        let (queue, mut items) = (Queue::unbounded(), Vec::new());
        assert_eq!(queue.try_take_batch(&mut items, 9), Err(TakeError::Empty));
        let timed_out = takes(secs(2), || queue.take_batch_timeout(&mut items, 9, secs(2)));
        assert_eq!(timed_out, Err(TakeError::Empty));
        let taker = blocked(with!(queue => move || (queue.take_batch(&mut items, 9), items)));
        queue.put_batch([1, 2]).unwrap();
        assert_eq!(promptly(taker), (Ok(2), vec![1, 2]));
    }

    fn a_batch_larger_than_the_queue_goes_through_in_order() {
        for capacity in [0, 1, 100] {
            let (producer, consumer) = Queue::bounded(capacity).split();
            sim::spawn(move || producer.put_batch(0..500));
            assert!(consumer.into_iter().eq(0..500));
        }
    }

    fn closing_hands_back_the_rest_of_a_batch() {
        let queue = Queue::bounded(2);
        let putter = blocked(with!(queue => move || queue.put_batch(0..5)));
        queue.close();
        assert_eq!(promptly(putter), Err(PutError::Closed(vec![2, 3, 4])));
    }

    fn the_last_producer_closes_the_queue() {
        let (first, consumer) = Queue::bounded(4).split();
        let second = first.clone();
        let taker = blocked(move || consumer.iter().collect::<Vec<_>>());
        drop(first);
        second.put(1).unwrap();
        drop(second);
        assert_eq!(promptly(taker), [1]);
    }

    fn the_last_consumer_drops_queued_commands_so_that_their_callers_wake() {
        let (producer, consumer) = Queue::bounded(1).split();
        let (promise, reply) = task::promise::<u8>();
        producer.put(promise).unwrap();
        let caller = blocked(move || reply.join());
        let putter = blocked(with!(producer => move || producer.put(task::promise().0)));
        drop(consumer.clone());
        assert!(!producer.is_closed());
        drop(consumer);
        assert!(matches!(promptly(caller), Err(TaskError::ShutDown)));
        assert!(matches!(promptly(putter), Err(PutError::Closed(_))));
    }

    fn futures_and_threads_meet_in_one_queue() {
        for capacity in [0, 1] {
            let queue = Queue::bounded(capacity);
            let take = Polled::pending(queue.take_async());
            queue.put(1).unwrap();
            assert_eq!(take.finish(), Ok(1));

            queue.put_batch(vec![2; capacity]).unwrap();
            let put = Polled::pending(queue.put_async(2));
            let taker = sim::spawn(with!(queue => move || queue.take()));
            sim::settle();
            assert_eq!(put.finish(), Ok(()));
            assert_eq!(promptly(taker), Ok(2));
        }
    }

    fn a_dropped_take_passes_its_item_on() {
        let queue = Queue::bounded(1);
        let abandoned = Polled::pending(queue.take_async());
        let taker = blocked(with!(queue => move || queue.take()));
        queue.put(7).unwrap();
        assert!(abandoned.is_woken());
        drop(abandoned);
        assert_eq!(promptly(taker), Ok(7));
    }

    fn a_dropped_put_passes_its_room_on() {
        let queue = filled(1);
        let abandoned = Polled::pending(queue.put_async(7));
        let putter = blocked(with!(queue => move || queue.put(8)));
        queue.take().unwrap();
        assert!(abandoned.is_woken());
        drop(abandoned);
        assert_eq!(promptly(putter), Ok(()));
        assert_eq!((queue.try_take(), queue.try_take()), (Ok(8), Err(TakeError::Empty)));
    }

    fn close_wakes_the_latest_waker_of_each_future() {
        let (full, empty) = (filled(1), Queue::<u8>::bounded(1));
        let mut put = Polled::pending(full.put_async(7));
        let mut take = Polled::pending(empty.take_async());
        assert!(put.poll().is_pending() && take.poll().is_pending());
        full.close();
        empty.close();
        assert_eq!(put.finish(), Err(PutError::Closed(7)));
        assert_eq!(take.finish(), Err(TakeError::Closed));
    }

    fn wakers_and_batch_iterators_may_use_the_queue() {
        let (queue, lengths) = (Queue::bounded(8), Log::new());
        let waker = waker(with!(queue, lengths => move || lengths.push(queue.len())));
        let mut take = pin!(queue.take_async());
        assert!(take.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        queue.put_batch((0..2).map(|_| queue.len())).unwrap();
        assert_eq!(lengths.entries(), [2]);
    }
}

#[test]
fn dropping_a_queue_drops_each_item_once() {
    let (queue, item) = (Queue::unbounded(), Arc::new(()));
    queue.put_batch(vec![item.clone(); 5000]).unwrap();
    queue.iter().take(1500).for_each(drop);
    assert_eq!(Arc::strong_count(&item), 3501);
    drop(queue);
    assert_eq!(Arc::strong_count(&item), 1);
}

#[test]
fn items_of_any_size_and_alignment_pass() {
    #[derive(Clone, Debug, PartialEq)]
    #[repr(align(256))]
    struct Aligned(u8);

    fn check<T: Clone + PartialEq>(item: T) {
        let queue = Queue::bounded(40);
        queue.put_batch(vec![item.clone(); 40]).unwrap();
        assert!(queue.try_put(item.clone()).is_err());
        queue.close();
        assert_eq!(queue.iter().filter(|taken| *taken == item).count(), 40);
    }

    check(());
    check(Aligned(7));
    check([7u8; 10_000]);
}

#[test]
fn each_item_that_races_with_close_is_drained_or_handed_back() {
    for capacity in [0, 1, 100].repeat(20) {
        let queue = Queue::bounded(capacity);
        let (accepted, mut taken) = thread::scope(|scope| {
            let queue = &queue;
            let put_until_closed = move |producer| {
                (0..)
                    .take_while(|&item| queue.put((producer, item)).is_ok())
                    .count()
            };
            let producers =
                [0, 1, 2].map(|producer| scope.spawn(move || put_until_closed(producer)));
            let mut taken: Vec<(usize, usize)> = queue.iter().take(200).collect();
            queue.close();
            taken.extend(queue);
            (producers.map(|producer| producer.join().unwrap()), taken)
        });
        // The sort is stable, so this also checks each producer's order.
        taken.sort_by_key(|&(producer, _)| producer);
        let expected =
            (0..3).flat_map(|producer| (0..accepted[producer]).map(move |item| (producer, item)));
        assert_eq!(taken, expected.collect::<Vec<_>>());
    }
}

#[test]
fn full_and_empty_are_exact_under_contention() {
    const THREADS: usize = 4;
    let queue = Queue::bounded(THREADS);
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                for item in 0..20_000 {
                    queue
                        .try_put(item)
                        .expect("each thread has at most one item inside");
                    queue
                        .try_take()
                        .expect("this thread's put is not yet matched");
                }
            });
        }
    });
}
