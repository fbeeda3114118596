//! The pacer in virtual time.

mod auto;
mod bounds;
mod census;
mod deadlines;
mod node;
mod order;
mod properties;
mod rate;
mod scenarios;
mod slots;
