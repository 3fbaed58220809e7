//! Phone numbers as people type them.
