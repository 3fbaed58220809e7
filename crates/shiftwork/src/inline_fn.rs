//! A `Box<dyn FnOnce() + Send>` that needs no allocation for a small closure.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};

pub(crate) struct InlineFn<const WORDS: usize> {
    table: &'static Table,
    /// Holds the closure that `table` was made for. The cell keeps this type from being `Sync`.
    storage: UnsafeCell<MaybeUninit<[u64; WORDS]>>,
    _owns: PhantomData<Box<dyn FnOnce() + Send>>,
}

struct Table {
    call: unsafe fn(*mut ()),
    drop: unsafe fn(*mut ()),
}

impl<const WORDS: usize> InlineFn<WORDS> {
    pub(crate) const fn fits<F>() -> bool {
        size_of::<F>() <= size_of::<[u64; WORDS]>() && align_of::<F>() <= align_of::<u64>()
    }

    #[inline(always)]
    pub(crate) fn new<F: FnOnce() + Send + 'static>(f: F) -> Self {
        if Self::fits::<F>() {
            Self::inline(f)
        } else {
            Self::inline(Box::new(f))
        }
    }

    #[inline(always)]
    fn inline<F: FnOnce() + Send + 'static>(f: F) -> Self {
        assert!(Self::fits::<F>());
        let mut storage = MaybeUninit::<[u64; WORDS]>::uninit();
        // SAFETY: the storage is large and aligned enough, as just asserted.
        unsafe { storage.as_mut_ptr().cast::<F>().write(f) };
        Self {
            table: &Table {
                // SAFETY: `call` passes the storage, which holds an `F`, and never uses it again.
                call: |storage| unsafe { storage.cast::<F>().read()() },
                // SAFETY: so does `drop`.
                drop: |storage| unsafe { storage.cast::<F>().drop_in_place() },
            },
            storage: UnsafeCell::new(storage),
            _owns: PhantomData,
        }
    }

    #[inline(always)]
    pub(crate) fn call(self) {
        let this = ManuallyDrop::new(self);
        // SAFETY: the table belongs to the stored closure, and `ManuallyDrop` prevents a second use.
        unsafe { (this.table.call)(this.storage.get().cast()) }
    }
}

impl<const WORDS: usize> Drop for InlineFn<WORDS> {
    fn drop(&mut self) {
        // SAFETY: the table belongs to the stored closure, which `call` has not taken.
        unsafe { (self.table.drop)(self.storage.get().cast()) }
    }
}
