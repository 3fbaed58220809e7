//! Many concurrent calls over one connection, for any request/reply protocol.

#![forbid(unsafe_code)]
