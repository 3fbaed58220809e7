//! What Linux knows about a process.

use std::fs;

/// A number from the status of the process with this id, or of `self`.
pub(crate) fn status(process: &str, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).expect("this needs Linux");
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    line.and_then(|line| line.split_whitespace().next()?.parse().ok())
        .expect("the field is a number")
}
