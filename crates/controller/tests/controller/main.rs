//! The controller's decisions, with no API server.

mod model;
mod objects;
mod rollout;
mod spread;
mod weights;
