//! Removing items from the middle of a channel that is in use.
//!
//! The unwanted items are first gathered at the front of their lane, and then popped. Both go in
//! slices, under the front lock alone, so putters go on, and takers wait for one slice at most.

use super::Channel;

const SLICE: usize = 64;

impl<T, const LANES: usize> Channel<T, LANES> {
    /// Removes the items that `unwanted` picks, which must stay unwanted, unless another thread is at
    /// it. `leaving` sees each under the lock, and `dispose` gets them outside. None may unwind.
    pub(crate) fn sweep(
        &self,
        unwanted: impl Fn(&T) -> bool,
        leaving: impl Fn(&T),
        dispose: impl Fn(std::vec::Drain<'_, T>),
    ) {
        if std::mem::replace(&mut self.front.lock().is_being_swept, true) {
            return;
        }
        let mut removed = Vec::with_capacity(SLICE);
        for lane in 0..LANES {
            let mut progress = self.front.lock().lanes[lane].begin_gathering();
            while self.front.lock().lanes[lane].gather(&mut progress, SLICE, &unwanted) {
                crate::wait::let_others_lock();
            }
            loop {
                let mut front = self.front.lock();
                let reader = &mut front.lanes[lane];
                let slice = std::iter::from_fn(|| reader.pop_if(&unwanted)).take(SLICE);
                removed.extend(slice.inspect(&leaving));
                let upkeep = reader.take_upkeep();
                drop(front);
                self.after_unlock(None, lane, upkeep);
                if removed.is_empty() {
                    break;
                }
                dispose(removed.drain(..));
            }
        }
        self.front.lock().is_being_swept = false;
    }
}
