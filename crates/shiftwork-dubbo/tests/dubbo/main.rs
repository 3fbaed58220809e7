//! Hessian, Dubbo2 frames, and calls to a real provider.

mod cluster;
#[cfg(target_os = "linux")]
mod deployment;
mod failover;
mod frames;
mod hessian;
mod mapping;
mod mock;
#[cfg(all(feature = "nacos", target_os = "linux"))]
mod nacos;
mod programs;
mod provider;
mod support;
mod types;
mod values;
