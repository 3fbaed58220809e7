//! An SMS service for CMPP and SMPP gateways: one program, no broker, nothing lost.

#![forbid(unsafe_code)]
