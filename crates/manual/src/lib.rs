//! The examples in the manual are tests. They have a crate of their own because a package cannot
//! include a file from outside its folder.

#[cfg(doctest)]
mod pages {
    #[doc = include_str!("../../../README.md")]
    struct Readme;

    #[doc = include_str!("../../../docs/calls.md")]
    struct Calls;

    #[doc = include_str!("../../../docs/coming-from-java.md")]
    struct ComingFromJava;

    #[doc = include_str!("../../../docs/console.md")]
    struct Console;

    #[doc = include_str!("../../../docs/dubbo.md")]
    struct Dubbo;

    #[doc = include_str!("../../../docs/outbox.md")]
    struct Outbox;

    #[doc = include_str!("../../../docs/toolkit.md")]
    struct Toolkit;

    #[doc = include_str!("../../../docs/virtual-time.md")]
    struct VirtualTime;
}
