//! cripace is a CRI proxy that starts a Kubernetes node's pods in waves. The product is the binary.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod admin;
mod cli;
mod cluster;
mod config;
mod cri;
mod daemon;
mod demo;
mod driver;
mod fleet;
mod host;
mod lender;
mod metrics;
mod pacer;
mod proxy;
mod record;
mod report;
mod signals;
mod sim;
mod socket;
mod store;
mod storm;

pub use cli::main;

/// For this package's own tests and benchmarks. It changes without notice.
#[doc(hidden)]
pub mod unstable {
    pub mod config {
        pub use crate::config::*;
    }
    pub mod cri {
        pub use crate::cri::*;
    }
    pub mod daemon {
        pub use crate::daemon::*;
    }
    pub mod fleet {
        pub use crate::fleet::*;
    }
    pub mod host {
        pub use crate::host::{
            agent::settings::Settings,
            install::released::edit,
            node::systemd::Unit,
            platform::{Kubelet, command, config, environment},
        };
    }
    pub mod record {
        pub use crate::record::*;
    }
    pub mod pacer {
        pub use crate::pacer::*;
    }
    pub mod report {
        pub use crate::report::*;
    }
    pub mod signals {
        pub use crate::signals::*;
    }
    pub mod sim {
        pub use crate::sim::*;
    }
    pub mod store {
        pub use crate::store::*;
    }
    pub mod storm {
        pub use crate::storm::*;
    }
}
