//! Dispatch to gateways.
