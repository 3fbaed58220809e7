//! How often the hot paths allocate. Counts are kept for each thread, as other tests run meanwhile.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

use shiftwork::{Pool, Queue, Timer, sim};

use crate::support::*;

const TASKS: usize = 20_000;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static BYTES_HELD: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to `System` unchanged, and counting does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        BYTES_HELD.set(BYTES_HELD.get() + layout.size() as isize);
        // SAFETY: our caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        BYTES_HELD.set(BYTES_HELD.get() - layout.size() as isize);
        // SAFETY: our caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Allocations for each task, by the submitter and the worker together.
fn allocations_a_task(submit: impl Fn(&Pool)) -> f64 {
    let pool = Pool::single();
    let so_far = || pool.submit(|| ALLOCATIONS.get()).unwrap().join().unwrap() + ALLOCATIONS.get();
    let before = so_far();
    (0..TASKS).for_each(|_| submit(&pool));
    (so_far() - before) as f64 / TASKS as f64
}

/// How many more bytes this thread holds after `work`.
fn growth(work: impl FnOnce()) -> isize {
    let before = BYTES_HELD.get();
    work();
    BYTES_HELD.get() - before
}

fn capturing<const BYTES: usize>() -> impl FnOnce() + Send {
    let captured = [0u8; BYTES];
    move || _ = black_box(&captured)
}

#[test]
fn execute_allocates_only_for_a_closure_of_over_48_bytes() {
    assert!(allocations_a_task(|pool| pool.execute(capturing::<48>()).unwrap()) < 0.02);
    assert!((1.0..1.02).contains(&allocations_a_task(|pool| {
        pool.execute(capturing::<49>()).unwrap()
    })));
}

#[test]
fn submit_and_join_allocate_once() {
    assert!(
        allocations_a_task(|pool| pool.submit(capturing::<48>()).unwrap().join().unwrap()) < 1.02
    );
}

#[test]
fn a_large_capacity_takes_memory_only_while_it_is_used() {
    let mut queue = None;
    assert!(growth(|| queue = Some(Queue::<u64>::bounded(1 << 30))) < 4096);
    let queue = queue.unwrap();
    let burst = growth(|| {
        queue.put_batch(0..500_000).unwrap();
        queue.take_batch(&mut Vec::new(), usize::MAX).unwrap();
    });
    assert!(burst < 256 * 1024, "{burst} bytes were kept");
}

#[test]
fn a_timer_takes_at_most_96_bytes_which_are_used_again_after_a_cancel() {
    let (timer, mut alarms) = (Timer::new(), Vec::with_capacity(TASKS));
    let mut set_all = || {
        assert!(
            alarms
                .drain(..)
                .all(|alarm: shiftwork::Alarm| alarm.cancel())
        );
        alarms.extend((0..TASKS).map(|_| timer.after(YEAR, capturing::<24>()).unwrap()));
    };
    assert!(growth(&mut set_all) <= 96 * TASKS as isize);
    assert!(growth(&mut set_all) < 1024);
}

#[test]
fn memory_stays_flat_while_tasks_are_cancelled_behind_a_stuck_worker() {
    sim::run(|| {
        let pool = Pool::single();
        let gate = occupy(&pool, 1);
        let kept =
            growth(|| (0..TASKS).for_each(|_| assert!(pool.submit(|| ()).unwrap().cancel())));
        gate.open();
        assert!(kept < 1 << 20, "{kept} bytes were kept");
    });
}
