//! Tests of the real `shiftwork-sms` binary.

mod commands;
mod http;
mod support;
