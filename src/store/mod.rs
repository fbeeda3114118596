//! The versioned files in `--state-dir`.

pub mod file;
mod weights;

pub use self::{file::Stored, weights::WeightsFile};
