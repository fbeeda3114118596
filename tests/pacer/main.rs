//! The pacer in virtual time.

mod auto;
mod bounds;
mod census;
mod deadlines;
mod generated;
mod journal;
mod learning;
mod lifting;
mod loans;
mod node;
mod order;
mod properties;
mod rate;
mod scenarios;
mod slots;
mod storms;
mod warnings;
mod wishes;
