//! The samplers, on folders that stand in for /proc and the cgroups.

mod containers;
mod kernel;
mod samples;
mod survey;
mod waits;
