//! The versioned files in `--state-dir`.

pub mod file;
mod pause;
mod storms;
mod weights;

pub use self::{
    file::Stored,
    pause::Pause,
    storms::{Storms, StormsFile},
    weights::WeightsFile,
};
