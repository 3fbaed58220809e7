//! The two clocks: the one that only goes forward, and the system's, which can be set.

use std::time::{Instant, SystemTime};

use super::os;
#[cfg(feature = "sim")]
use super::world;

pub(crate) fn now() -> Instant {
    #[cfg(feature = "sim")]
    if let Some(member) = world::member() {
        return member.now();
    }
    os::now()
}

pub(crate) fn system_now() -> SystemTime {
    #[cfg(feature = "sim")]
    if let Some(member) = world::member() {
        return member.system_now();
    }
    SystemTime::now()
}
