//! The daemon on a Linux node: the CRI proxy, the signals from the kernel, the lender, the watches of the API server and
//! the control socket.
//!
//! It decides nothing about pacing. It turns what happens into events for the pacer in `cripace-core`, and carries out
//! the effects that come back.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod admin;
pub mod cluster;
mod cpu_list;
pub mod cri;
pub mod daemon;
pub mod driver;
mod inferred_calls;
pub mod lender;
pub mod metrics;
pub mod proxy;
pub mod shared_record;
pub mod signals;
pub mod socket;
pub mod store;
