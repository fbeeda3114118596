//! What cripace decides, and what it says about it: the pacer, its configuration, the record of storms, the simulator
//! and the reports.
//!
//! This crate opens no socket and reads no clock, and it depends on neither tokio nor kube. Its only I/O is to read a
//! configuration or a scenario that a user names. The daemon and the simulator therefore drive the same code.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod annotations;
pub mod config;
pub mod pacer;
pub mod quantity;
pub mod reading;
pub mod record;
pub mod report;
pub mod sim;
pub mod storm;
pub mod text;
pub mod timeline;
pub mod workload;
