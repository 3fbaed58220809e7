//! Stands in for `dormitory.rs` off Linux, where each caller is woken by its own promise.

use std::time::Duration;

use crate::ids::CallId;

#[derive(Default)]
pub(crate) struct Dormitory(());

#[derive(Default)]
pub(crate) struct WakeList(());

impl Dormitory {
    pub(crate) fn sleep(&self, _: CallId, _: Duration, _: impl Fn() -> bool) -> bool {
        false
    }

    pub(crate) fn wake(&self, _: &mut WakeList) {}
}

impl WakeList {
    pub(crate) fn add(&mut self, _: CallId) {}
}
