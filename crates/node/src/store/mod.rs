//! The versioned files in `--state-dir`.

pub mod atomic;
mod file;
mod fleet;
mod pause;
mod storms;
mod weights;

pub use self::{
    file::Stored,
    fleet::SharedWeights,
    pause::{Now, Pause},
    storms::{Storms, StormsFile},
    weights::WeightsFile,
};
