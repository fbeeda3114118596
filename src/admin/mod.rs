//! What operators see: metrics and health over TCP, the control socket, and the log.

pub mod control;
pub mod http;
pub mod log;
pub mod metrics;
pub mod sink;
pub mod status;
pub mod vitals;
