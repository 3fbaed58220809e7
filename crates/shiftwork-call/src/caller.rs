//! A blocked caller in caller mode, as the thread that ends its call sees it.

use shiftwork::task::Promise;

use crate::error::CallError;
use crate::ids::CallId;
use crate::os::WakeList;

/// A request's buffer of up to this size is used again for the reply.
const KEPT_BYTES: usize = 1024;

pub(crate) struct Caller {
    pub(crate) id: CallId,
    promise: Promise<Result<Vec<u8>, CallError>>,
    buffer: Vec<u8>,
}

impl Caller {
    pub(crate) fn new(id: CallId, promise: Promise<Result<Vec<u8>, CallError>>) -> Self {
        Self {
            id,
            promise,
            buffer: Vec::new(),
        }
    }

    /// Allocators are slow when one thread frees what another has allocated.
    pub(crate) fn recycle(&mut self, request: Vec<u8>) {
        if request.capacity() <= KEPT_BYTES {
            self.buffer = request;
        }
    }

    /// For the caller itself, when it has read its own reply.
    pub(crate) fn keep(mut self, reply: &[u8]) -> Vec<u8> {
        reply.clone_into(&mut self.buffer);
        self.buffer
    }

    pub(crate) fn give(mut self, reply: &[u8], to_wake: &mut WakeList) {
        reply.clone_into(&mut self.buffer);
        self.promise.complete(Ok(self.buffer));
        to_wake.add(self.id);
    }

    pub(crate) fn fail(self, error: CallError, to_wake: &mut WakeList) {
        self.promise.complete(Err(error));
        to_wake.add(self.id);
    }
}
