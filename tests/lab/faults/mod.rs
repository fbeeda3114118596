//! The failures of docs/failure-modes.md: each fault strikes in mid-storm.

mod api;
mod kernel;
mod load;
mod pods;
mod program;
mod restarts;
mod signals;
mod storm;
