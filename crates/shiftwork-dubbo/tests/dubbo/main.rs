//! Hessian, Dubbo2 frames, and calls to a real provider.

mod frames;
mod hessian;
mod provider;
mod support;
mod values;
