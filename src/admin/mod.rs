//! What operators see: metrics and health over TCP, the control socket, and the log.

pub mod answers;
pub mod brief;
pub mod control;
pub mod desk;
pub mod explain;
pub mod http;
pub mod log;
pub mod metrics;
mod other_work;
mod pause;
pub mod sink;
pub mod status;
pub mod vitals;
