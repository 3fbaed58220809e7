//! Call ids, which never repeat, and the wire ids that they wrap onto.

use std::fmt;
use std::ops::RangeInclusive;

/// Names one call of one client, for good.
///
/// Later calls have greater ids, even when the ids on the wire wrap or the connection changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub(crate) u64);

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The ids that a protocol can carry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WireIds {
    first: u64,
    /// The whole of `u64` counts as one fewer, which no client lives to notice.
    count: u64,
}

impl WireIds {
    pub(crate) fn new(range: RangeInclusive<u64>) -> Option<Self> {
        let count = range.end().checked_sub(*range.start())?.saturating_add(1);
        Some(Self {
            first: *range.start(),
            count,
        })
    }

    pub(crate) fn count(self) -> u64 {
        self.count
    }

    pub(crate) fn of(self, id: CallId) -> u64 {
        self.first + id.0 % self.count
    }

    /// The latest of `calls` that went by this wire id.
    pub(crate) fn latest(self, wire: u64, calls: &RangeInclusive<CallId>) -> Option<CallId> {
        let offset = wire
            .checked_sub(self.first)
            .filter(|&offset| offset < self.count)?;
        let laps = calls.end().0.checked_sub(offset)? / self.count;
        Some(CallId(offset + laps * self.count)).filter(|id| calls.contains(id))
    }
}
