//! A scratch folder, the real binary and its simulator.
