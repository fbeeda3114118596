//! The controller's decisions, with no API server.

mod drain;
mod model;
mod objects;
mod outages;
mod rollout;
mod spread;
mod upgrade;
mod weights;
