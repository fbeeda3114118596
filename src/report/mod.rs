//! A storm as one HTML file.

mod storm;
mod summary;

pub use self::{
    storm::{Change, MAX_PODS, Phase, Pod, Point, Storm},
    summary::Summary,
};
