//! Scratch databases, and ways to make them fail, for the tests of this crate and those above.

mod cluster;
mod proxy;
mod scratch;

use std::time::{Duration, Instant};

pub use self::cluster::Cluster;
pub use self::proxy::{Fault, Proxy};
pub use self::scratch::Scratch;

/// Waits until `holds`, and panics if that takes a minute.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(
            started.elapsed() < Duration::from_secs(60),
            "still waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Makes two tests of each named `fn(&str)`, which is given the location of a fresh database.
#[macro_export]
macro_rules! on_both_stores {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {$(
            #[test]
            fn $test() {
                super::$test($crate::testing::Scratch::sqlite().location());
            }
        )+}

        mod postgres {$(
            #[test]
            #[ignore = "needs PostgreSQL: run scripts/interop postgres"]
            fn $test() {
                super::$test($crate::testing::Scratch::postgres().location());
            }
        )+}
    };
}
