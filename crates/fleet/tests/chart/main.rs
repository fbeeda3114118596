//! The parts of the Helm chart that come from the Rust types.

mod generated;
mod grammar;
