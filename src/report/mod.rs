//! A storm as one HTML file, with no scripts and nothing to fetch. maud escapes every name and message.

mod axis;
mod bars;
mod chart;
mod findings;
mod page;
mod panels;
mod storm;
mod summary;
mod tables;
#[cfg(test)]
mod tests;
mod words;

pub use self::{
    page::render,
    storm::{Change, MAX_PODS, Phase, Pod, Point, Storm},
    summary::Summary,
};
