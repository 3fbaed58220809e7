//! `PriorityQueue` and `DelayQueue`.

use std::cmp::Ordering;
use std::time::Duration;

use shiftwork::{DelayQueue, PriorityQueue, PutError, TakeError, sim};

use crate::support::*;

/// An item whose every comparison panics.
#[derive(Debug, PartialEq, Eq)]
struct Touchy(u8);

impl Ord for Touchy {
    fn cmp(&self, _: &Self) -> Ordering {
        fail()
    }
}

impl PartialOrd for Touchy {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

sim_tests! {
    fn a_panic_in_a_comparison_loses_no_item_and_no_wake_up() {
        let queue = PriorityQueue::bounded(4);
        (1..=4).for_each(|number| queue.put(Touchy(number)).unwrap());
        let putter = blocked(with!(queue => move || queue.put(Touchy(5))));
        assert_eq!(queue.take(), Ok(Touchy(1)));
        assert_eq!(promptly(putter), Ok(()));
        assert_eq!(queue.drain(), [2, 3, 4, 5].map(Touchy));
    }

    fn a_priority_queue_waits_at_both_ends() {
        let queue = PriorityQueue::bounded(2);
        let taker = blocked(with!(queue => move || queue.take()));
        queue.put(5).unwrap();
        assert_eq!(promptly(taker), Ok(5));

        queue.put(4).unwrap();
        queue.put(3).unwrap();
        assert_eq!(takes(secs(1), || queue.put_timeout(2, secs(1))), Err(PutError::Full(2)));
        let putter = blocked(with!(queue => move || queue.put(1)));
        assert_eq!(queue.take(), Ok(3));
        assert_eq!(promptly(putter), Ok(()));
        assert_eq!(queue.drain(), [1, 4]);
        assert_eq!(takes(secs(1), || queue.take_timeout(secs(1))), Err(TakeError::Empty));
    }

    fn growing_draining_or_closing_a_priority_queue_releases_every_producer() {
        let releases: [fn(&PriorityQueue<u8>); 3] =
            [|queue| queue.set_capacity(6), |queue| drop(queue.drain()), PriorityQueue::close];
        for release in releases {
            let queue = PriorityQueue::bounded(3);
            (0..3).for_each(|item| queue.put(item).unwrap());
            let putters = [(); 3].map(|()| blocked(with!(queue => move || queue.put(9).is_ok())));
            release(&queue);
            assert_eq!(putters.map(promptly), [!queue.is_closed(); 3]);
        }
    }

    fn an_undue_head_shows_to_peek_but_not_to_take() {
        let queue = DelayQueue::unbounded();
        queue.put("head", secs(10)).unwrap();
        assert_eq!((queue.peek(), queue.len()), (Some("head"), 1));
        assert_eq!(queue.try_take(), Err(TakeError::Empty));
        assert_eq!(takes(secs(9), || queue.take_timeout(secs(9))), Err(TakeError::Empty));
        assert_eq!(takes(secs(1), || queue.take()), Ok("head"));
    }

    fn an_earlier_item_wakes_a_taker_that_waits_for_a_later_one() {
        let queue = DelayQueue::unbounded();
        queue.put("never", Duration::MAX).unwrap();
        queue.put("later", YEAR).unwrap();
        let taker = blocked(with!(queue => move || queue.take()));
        queue.put("sooner", secs(1)).unwrap();
        assert_eq!(takes(secs(1), || taker.join().unwrap()), Ok("sooner"));
        assert_eq!(queue.drain(), ["later", "never"]);
    }

    fn a_taker_that_gives_up_leaves_the_wait_to_another() {
        let queue = DelayQueue::unbounded();
        let impatient = blocked(with!(queue => move || queue.take_timeout(secs(1))));
        let patient = blocked(with!(queue => move || queue.take()));
        queue.put(7, secs(5)).unwrap();
        assert_eq!(takes(secs(5), || patient.join().unwrap()), Ok(7));
        assert_eq!(promptly(impatient), Err(TakeError::Empty));
    }

    fn a_closed_delay_queue_gives_its_items_on_time_and_then_ends_every_taker() {
        let (queue, log) = (DelayQueue::unbounded(), Log::new());
        let take_all = with!(queue, log => move || queue.iter().for_each(|item| log.push(item)));
        let takers = [(); 3].map(|()| blocked(take_all.clone()));
        for delay in [20, 10, 20] {
            queue.put(delay, millis(delay)).unwrap();
        }
        queue.close();
        sim::settle();
        assert_eq!(queue.put(1, millis(1)), Err(PutError::Closed(1)));
        takes(millis(20), || takers.map(|taker| taker.join().unwrap()));
        assert_eq!((log.entries(), log.times()), (vec![10, 20, 20], vec![10, 20, 20]));
    }
}
