//! Installing and uninstalling on one node, and the checks before them.

mod apply;
pub mod doctor;
mod drop_in;
pub mod hook;
mod options;
mod record;
pub mod released;
pub mod service;
mod state;
mod steps;
mod survey;
pub mod uninstall;

pub use apply::install;
pub use options::{Options, Switch};
pub use state::State;
pub use steps::Steps;
pub use survey::Survey;
