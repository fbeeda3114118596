//! What a platform needs: how it starts its kubelet, and where one more flag can go without a change to its files.

pub mod command;
pub mod config;
pub mod environment;
mod kind;
mod kubelet;
pub mod rancher;
mod restart;
pub mod switch;

pub use kind::Platform;
pub use kubelet::{Kubelet, is_ours};
