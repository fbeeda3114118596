//! What operators see: metrics and health over TCP, the control socket, and the log.

pub mod answers;
pub mod control;
pub mod explain;
pub mod health;
pub mod http;
pub mod log;
mod other_work;
mod pause;
pub mod sink;
pub mod state;
pub mod status;
