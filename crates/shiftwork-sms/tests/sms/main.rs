//! Tests of the real `shiftwork-sms` binary.

mod commands;
mod dispatch;
mod http;
mod pages;
mod support;
