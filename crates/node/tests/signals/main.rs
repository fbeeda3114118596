//! The samplers, on folders that stand in for /proc and the cgroups.

mod kernel;
mod samples;
mod survey;
mod waits;
