//! A `Box<dyn FnOnce() + Send>` that needs no allocation for a small closure.

#![allow(unsafe_code)]

use std::any::TypeId;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// `FnOnce()`, in a form that a named type can implement too.
pub(crate) trait Once: Send + 'static {
    fn call(self);
}

impl<F: FnOnce() + Send + 'static> Once for F {
    #[inline(always)]
    fn call(self) {
        self();
    }
}

#[repr(C)]
pub(crate) struct InlineFn<const WORDS: usize> {
    /// Holds the value that `table` was made for. The cell keeps this type from being `Sync`.
    storage: UnsafeCell<MaybeUninit<[u64; WORDS]>>,
    /// `None` once the value has been called.
    table: Option<&'static Table>,
    _owns: PhantomData<Box<dyn FnOnce() + Send>>,
}

struct Table {
    stored: TypeId,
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

    /// Panics unless the value [`fits`](Self::fits).
    #[inline(always)]
    pub(crate) fn inline<F: Once>(f: F) -> Self {
        assert!(Self::fits::<F>());
        let mut storage = MaybeUninit::<[u64; WORDS]>::uninit();
        // SAFETY: the storage is large and aligned enough, as just asserted.
        unsafe { storage.as_mut_ptr().cast::<F>().write(f) };
        let table = &const {
            Table {
                stored: TypeId::of::<F>(),
                // SAFETY: `call` passes the storage, which holds an `F`, and never uses it again.
                call: |storage| unsafe { storage.cast::<F>().read().call() },
                // SAFETY: so does `drop`.
                drop: |storage| unsafe { storage.cast::<F>().drop_in_place() },
            }
        };
        Self {
            storage: UnsafeCell::new(storage),
            table: Some(table),
            _owns: PhantomData,
        }
    }

    /// Calls it, the first time. Taking `self` by value would cost a copy of the storage.
    #[inline(always)]
    pub(crate) fn call(&mut self) {
        if let Some(table) = self.table.take() {
            // SAFETY: the table belongs to the stored value, and taking it prevents a second use.
            unsafe { (table.call)(self.storage.get().cast()) }
        }
    }

    #[inline(always)]
    pub(crate) fn downcast_ref<F: Once>(&self) -> Option<&F> {
        // SAFETY: the storage holds an `F`, as just checked, and is borrowed along with `self`.
        (self.table?.stored == TypeId::of::<F>()).then(|| unsafe { &*self.storage.get().cast() })
    }

    /// Drops the value, if it is still there.
    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        if let Some(table) = self.table.take() {
            // SAFETY: as in `call`.
            unsafe { (table.drop)(self.storage.get().cast()) }
        }
    }
}

impl<const WORDS: usize> Drop for InlineFn<WORDS> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.table.is_some() {
            crate::panic::contain_if_unwinding(|| self.clear());
        }
    }
}
