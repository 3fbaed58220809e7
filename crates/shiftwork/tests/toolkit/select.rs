//! The first of several queues and tasks.

use std::thread;

use shiftwork::queue::Select;
use shiftwork::{Pool, PutError, Queue, TakeError, TaskError, sim, task, time};

use crate::support::*;

type Got = (usize, Result<u32, TakeError>);

/// Gives the number of the queue with what was taken.
fn any(queues: &[Queue<u32>]) -> Select<'_, Got> {
    let arms = queues.iter().enumerate();
    arms.fold(Select::new(), |select, (number, queue)| {
        select.take(queue, move |taken| (number, taken))
    })
}

fn queues<const N: usize>(capacity: usize) -> [Queue<u32>; N] {
    [(); N].map(|()| Queue::bounded(capacity))
}

sim_tests! {
    fn it_takes_exactly_one_item_and_a_timeout_none() {
        let queues = queues::<2>(4);
        assert_eq!(any(&queues).try_wait(), None);
        assert_eq!(takes(secs(3), || any(&queues).wait_timeout(secs(3))), None);
        let select = blocked(with!(queues => move || any(&queues).wait()));
        queues.iter().for_each(|queue| queue.put_batch([1, 2]).unwrap());
        let (chosen, taken) = promptly(select);
        assert_eq!((taken, queues[chosen].len(), queues[1 - chosen].len()), (Ok(1), 1, 2));
    }

    fn it_is_fair_unless_it_is_biased() {
        let (queues, mut shares) = (queues::<3>(2000), [0; 3]);
        queues[0].put_batch(0..2000).unwrap();
        queues[2].put_batch(0..2000).unwrap();
        (0..1000).for_each(|_| shares[any(&queues).wait().0] += 1);
        assert!((450..550).contains(&shares[0]) && shares[1] == 0, "{shares:?}");
        assert!((0..100).all(|_| any(&queues).biased().wait().0 == 0));
    }

    fn it_sees_a_close_after_the_items() {
        let (open, (producer, consumer)) = (Queue::<u32>::bounded(1), Queue::bounded(1).split());
        let select = blocked(move || [(); 2].map(|()| Select::new().take(&open, |_| None).take(&consumer, Some).wait()));
        producer.put(7).unwrap();
        sim::settle();
        drop(producer);
        assert_eq!(promptly(select), [Some(Ok(7)), Some(Err(TakeError::Closed))]);
    }

    fn until_all_closed_passes_over_a_closed_queue_while_another_is_open() {
        let queues = queues::<2>(4);
        queues[0].put(1).unwrap();
        queues[0].close();
        let all = blocked(with!(queues => move || {
            std::iter::from_fn(|| any(&queues).biased().until_all_closed().wait().1.ok()).collect::<Vec<_>>()
        }));
        queues[1].put_batch([2, 3]).unwrap();
        queues[1].close();
        assert_eq!(promptly(all), [1, 2, 3]);
    }

    fn a_wake_up_that_it_does_not_use_goes_to_the_next_taker_before_its_handler_runs() {
        let (queues, gate) = (queues::<2>(4), Gate::new());
        let handler = |_| gate.wait();
        let mut select = Polled::pending(Select::new().biased().take(&queues[0], handler).take(&queues[1], handler).wait_async());
        let taker = blocked(with!(queues, gate => move || {
            let taken = queues[1].take();
            gate.open();
            taken
        }));
        queues[1].put(2).unwrap();
        queues[0].put(1).unwrap();
        sim::settle();
        assert!(select.is_woken() && !taker.is_finished());
        assert!(select.poll().is_ready());
        assert_eq!(promptly(taker), Ok(2));
    }

    fn a_dropped_future_loses_no_item() {
        let queues = queues::<2>(4);
        let abandoned = Polled::pending(any(&queues).wait_async());
        let select = blocked(with!(queues => move || any(&queues).wait()));
        queues[1].put(7).unwrap();
        drop(abandoned);
        assert_eq!(promptly(select), (1, Ok(7)));
    }

    fn only_one_hand_off_is_accepted_for_it() {
        for _ in 0..20 {
            let queues = queues::<2>(0);
            let select = Polled::pending(any(&queues).wait_async());
            assert_eq!([queues[1].try_put(1), queues[0].try_put(2), queues[1].try_put(3)], [Ok(()), Err(PutError::Full(2)), Err(PutError::Full(3))]);
            assert_eq!(select.finish(), (1, Ok(1)));
            assert_eq!(queues[0].try_put(4), Err(PutError::Full(4)));
        }
    }

    fn it_meets_a_thread_and_a_future_that_wait_to_hand_off() {
        let queues = queues::<2>(0);
        let putters = [0, 1].map(|number| blocked(with!(queues => move || queues[number].put(7))));
        let (chosen, _) = any(&queues).wait();
        sim::settle();
        assert!(putters[chosen].is_finished() && !putters[1 - chosen].is_finished());
        assert_eq!(any(&queues).wait(), (1 - chosen, Ok(7)));

        let put = Polled::pending(queues[1].put_async(8));
        let select = blocked(with!(queues => move || any(&queues).wait()));
        assert_eq!((put.finish(), promptly(select)), (Ok(()), (1, Ok(8))));
    }

    fn a_task_is_chosen_once_and_kept_otherwise() {
        let (pool, queue) = (Pool::single(), Queue::bounded(1));
        let mut report = Some(pool.submit(|| task::sleep(secs(5))).unwrap());
        let mut next = || Select::new().join(&mut report, |_| "task").take(&queue, |_| "item").wait_timeout(secs(60));
        queue.put(()).unwrap();
        assert_eq!(takes(secs(0), &mut next), Some("item"));
        assert_eq!(takes(secs(5), &mut next), Some("task"));
        assert_eq!(takes(secs(60), &mut next), None);
        assert!(panic_message(|| Select::new().join(&mut report, drop).wait()).contains("nothing to wait for"));
    }

    fn it_hears_of_a_tasks_deadline_on_time() {
        let pool = Pool::single();
        let gate = occupy(&pool, 1);
        let mut doomed = pool.task().deadline(time::now() + secs(2)).submit(|| ()).ok();
        assert_eq!(takes(secs(2), || Select::new().join(&mut doomed, |result| result).wait()), Err(TaskError::Expired));
        gate.open();
    }
}

#[test]
fn selects_and_plain_takers_get_each_item_once() {
    const ITEMS: u32 = 3000;
    for capacity in [0, 1, 100] {
        let queues = &queues::<2>(capacity);
        let mut taken: Vec<u32> = thread::scope(|scope| {
            let select = || {
                std::iter::from_fn(|| any(queues).until_all_closed().wait().1.ok())
                    .collect::<Vec<_>>()
            };
            let takers = [
                scope.spawn(select),
                scope.spawn(select),
                scope.spawn(|| queues[0].iter().collect()),
            ];
            for (queue, first) in queues.iter().zip([0, ITEMS]) {
                scope.spawn(move || {
                    (first..first + ITEMS).for_each(|item| queue.put(item).unwrap());
                    queue.close();
                });
            }
            takers
                .into_iter()
                .flat_map(|taker| taker.join().unwrap())
                .collect()
        });
        taken.sort_unstable();
        assert!(taken.into_iter().eq(0..2 * ITEMS));
    }
}
