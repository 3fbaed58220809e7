//! Who is served first, and how far a batch is read.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use shiftwork::{Inbox, Platform, PutError, Queue, Timer, sim, time};

use crate::support::*;

sim_tests! {
    fn blocked_putters_are_served_in_order_at_any_capacity() {
        for (capacity, is_slow) in [(0, true), (0, false), (1, true), (3, true)] {
            let queue = Queue::bounded(capacity);
            queue.put_batch(vec![9; capacity]).unwrap();
            for item in 0..6 {
                blocked(with!(queue => move || queue.put(item)));
            }
            let taken = queue.iter().inspect(|_| if is_slow { sim::settle() });
            assert_eq!(taken.skip(capacity).take(6).collect::<Vec<_>>(), [0, 1, 2, 3, 4, 5]);
        }
    }

    fn looping_putters_get_equal_shares_of_a_hand_off_queue() {
        for pause in [millis(1), millis(0)] {
            let (queue, mut shares) = (Queue::bounded(0), [0; 4]);
            for putter in 0..4 {
                blocked(with!(queue => move || while queue.put(putter).is_ok() {}));
            }
            for putter in queue.iter().take(1000) {
                shares[putter] += 1;
                // Without a pause, a putter's turn comes only if it is back in the line by then.
                if pause.is_zero() { sim::settle() } else { time::sleep(pause) }
            }
            queue.close();
            assert_eq!(shares, [250; 4]);
        }
    }

    fn a_future_that_is_polled_again_keeps_its_place() {
        let queue = Queue::bounded(1);
        queue.put(0).unwrap();
        let (mut first, second) = (Polled::pending(queue.put_async(1)), Polled::pending(queue.put_async(2)));
        assert!(first.poll().is_pending());
        queue.take().unwrap();
        assert_eq!((first.is_woken(), second.is_woken()), (true, false));
    }

    fn looping_submitters_get_equal_shares_of_a_pool_without_a_queue() {
        let (pool, log) = (sized(0..=1, 0).build().unwrap(), Log::new());
        let gate = occupy(&pool, 1);
        for submitter in 0..4 {
            let task = with!(log => move || {
                log.push(submitter);
                time::sleep(millis(1));
            });
            blocked(with!(pool => move || while pool.execute(task.clone()).is_ok() {}));
        }
        gate.open();
        pass(millis(399));
        pool.terminate();
        assert_eq!(log.entries()[..400], [0, 1, 2, 3].repeat(100));
    }

    fn a_batch_is_read_only_as_far_as_it_fits() {
        let (queue, read) = (Queue::bounded(4), Arc::new(AtomicUsize::new(0)));
        let items = (0..1_000_000).inspect(with!(read => move |_| _ = read.fetch_add(1, SeqCst)));
        let putter = blocked(with!(queue => move || queue.put_batch(items)));
        assert_eq!(read.load(SeqCst), 5);
        assert!(queue.iter().take(100).eq(0..100));
        sim::settle();
        assert_eq!(read.load(SeqCst), 105);
        queue.close();
        let Err(PutError::Closed(rest)) = promptly(putter) else { panic!("the queue is closed") };
        assert!(queue.iter().chain(rest).eq(100..1_000_000));
    }

    fn timers_through_handles_of_their_own_reach_a_full_pool_in_order() {
        let (pool, timer, log) = (sized(1..=1, 2).build().unwrap(), Timer::new(), Log::new());
        let gate = occupy(&pool, 3);
        for number in 0..2000 {
            timer.on(pool.handle()).after(millis(number), log.task(number)).unwrap();
        }
        // Room comes while earlier runs wait and later ones keep coming due.
        pass(millis(1050));
        gate.open();
        pass(secs(10));
        assert!(log.entries().into_iter().eq(0..2000));
    }

    fn a_full_executor_is_offered_one_run_at_a_time_however_many_wait() {
        struct Full(AtomicUsize);

        impl shiftwork::Executor for Full {
            fn post(&self, job: shiftwork::Job) -> Result<(), shiftwork::Rejected<shiftwork::Job>> {
                self.0.fetch_add(1, SeqCst);
                Err(shiftwork::Rejected::new(shiftwork::RejectReason::Full, job))
            }
        }

        let (timer, full) = (Timer::new(), Arc::new(Full(AtomicUsize::new(0))));
        for _ in 0..10_000 {
            timer.on(full.clone()).after(secs(1), || ()).unwrap();
        }
        pass(secs(2));
        assert!(full.0.load(SeqCst) < 20);
    }

    fn a_platforms_handles_and_an_inboxs_each_count_as_one_executor() {
        let (timer, inbox, log) = (Timer::new(), Inbox::new(), Log::new());
        inbox.set_capacity(1);
        for number in 0..50 {
            timer.on(inbox.handle()).after(millis(number), log.task(number)).unwrap();
        }
        pass(millis(20));
        inbox.run_for(secs(1));
        let platform = Platform::with_workers(|workers| workers.threads(1..=1).queue_capacity(0)).unwrap();
        platform.execute(|| time::sleep(millis(20))).unwrap();
        for number in 50..100 {
            let on = if number % 2 == 0 { timer.on(platform.handle()) } else { timer.on(platform.workers()) };
            on.after(millis(number - 50), log.task(number)).unwrap();
        }
        pass(secs(1));
        assert!(log.entries().into_iter().eq(0..100));
    }
}
