//! The one clock.

use std::time::Instant;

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
