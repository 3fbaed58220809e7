//! The system allocator with a meter, which is off while anything is being timed.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};
use std::thread::sleep;
use std::time::Duration;

static METERING: AtomicBool = AtomicBool::new(false);
static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static GROWTH: AtomicIsize = AtomicIsize::new(0);

/// What every thread together did to the heap.
pub struct HeapUse {
    pub allocations: usize,
    /// Bytes allocated, less bytes freed.
    pub growth: isize,
}

pub fn meter(work: impl FnOnce()) -> HeapUse {
    METERING.store(true, Relaxed);
    work();
    METERING.store(false, Relaxed);
    HeapUse {
        allocations: ALLOCATIONS.swap(0, Relaxed),
        growth: GROWTH.swap(0, Relaxed),
    }
}

/// Waits until no thread is freeing memory, as a peer's may be long after it was dropped.
pub fn wait_until_still() {
    while meter(|| sleep(Duration::from_millis(30))).growth != 0 {}
}

fn record(allocations: usize, growth: isize) {
    if METERING.load(Relaxed) {
        ALLOCATIONS.fetch_add(allocations, Relaxed);
        GROWTH.fetch_add(growth, Relaxed);
    }
}

pub struct Metered;

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record(1, layout.size() as isize);
        // SAFETY: our caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        record(0, -(layout.size() as isize));
        // SAFETY: our caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        record(1, size as isize - layout.size() as isize);
        // SAFETY: our caller keeps the same contract.
        unsafe { System.realloc(pointer, layout, size) }
    }
}
