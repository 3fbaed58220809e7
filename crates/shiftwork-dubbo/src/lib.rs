//! A consumer for Apache Dubbo services, over the Dubbo2 protocol and Hessian 2.

#![forbid(unsafe_code)]
