//! Off Linux, each caller is woken by its own promise, and only the I/O thread reads.

use std::sync::Arc;
use std::time::Duration;

use mio::net::TcpStream;
use mio::{Registry, Token};
use shiftwork::{Task, TaskError};

use crate::ids::CallId;

#[derive(Default)]
pub(crate) struct BatchWaker(());

#[derive(Default)]
pub(crate) struct WakeList(());

impl BatchWaker {
    pub(crate) fn join<T>(
        &self,
        _: CallId,
        task: Task<T>,
        wait: Duration,
    ) -> Result<Result<T, TaskError>, Task<T>> {
        task.join_timeout(wait)
    }

    pub(crate) fn wake(&self, _: &mut WakeList) {}
}

impl WakeList {
    pub(crate) fn add(&mut self, _: CallId) {}
}

pub(crate) enum Registration {}

impl Registration {
    pub(crate) fn new(_: &Arc<Registry>, _: Token) -> Option<Self> {
        None
    }

    pub(crate) fn pause_events(&self, _: &TcpStream) {}

    pub(crate) fn resume_events(&self, _: &TcpStream) {}

    pub(crate) fn note_write(&self, _: &TcpStream, _: bool) {}

    pub(crate) fn forget(&self, _: &TcpStream) {}

    pub(crate) fn wait_readable(&self, _: &TcpStream, _: Duration) -> bool {
        false
    }
}
