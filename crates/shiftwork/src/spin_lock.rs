//! A lock for critical sections of a few nanoseconds that never run user code.
//!
//! Unlocking is a plain store, where a mutex needs a second read-modify-write to look for sleepers.
//! That store is why an item costs each end of a queue one atomic instruction and not two.
//!
//! A holder can lose its processor, so a waiter that has spun in vain goes to sleep. See
//! [`LockSleepers`] for how it is woken without that second instruction.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::primitives::UnsafeCell;
use crate::primitives::atomic::{AtomicBool, Ordering};
use crate::wait::LockSleepers;

// The flag comes first, so that it shares a cache line with the fields that it guards most often.
#[repr(C)]
pub(crate) struct SpinLock<T> {
    locked: AtomicBool,
    sleepers: LockSleepers,
    value: UnsafeCell<T>,
}

// SAFETY: the lock lends the value to one thread at a time.
unsafe impl<T: Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            locked: AtomicBool::new(false),
            sleepers: LockSleepers::default(),
            value: UnsafeCell::new(value),
        }
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> SpinGuard<'_, T> {
        if !try_acquire(&self.locked) {
            acquire_contended(&self.locked, &self.sleepers);
        }
        SpinGuard {
            lock: self,
            _lends: PhantomData,
        }
    }
}

#[inline(always)]
fn try_acquire(locked: &AtomicBool) -> bool {
    // Acquire pairs with the Release in `SpinGuard::drop`: the new holder sees what the last one wrote.
    locked
        .compare_exchange(false, true, Ordering::Acquire, Ordering::Relaxed)
        .is_ok()
}

#[cold]
fn acquire_contended(locked: &AtomicBool, sleepers: &LockSleepers) {
    // A read leaves the holder its copy of the cache line, where a failed exchange would take it.
    let is_free = || !locked.load(Ordering::Relaxed);
    sleepers.wait(is_free, || try_acquire(locked));
}

pub(crate) struct SpinGuard<'a, T> {
    lock: &'a SpinLock<T>,
    /// Makes the guard `Sync` only when `T` is.
    _lends: PhantomData<&'a mut T>,
}

impl<T> Deref for SpinGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock, and the reference does not outlive it.
        self.lock.value.with_mut(|value| unsafe { &*value })
    }
}

impl<T> DerefMut for SpinGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and the guard is borrowed exclusively.
        self.lock.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T> Drop for SpinGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.lock.locked.store(false, Ordering::Release);
        self.lock.sleepers.wake_all();
    }
}
