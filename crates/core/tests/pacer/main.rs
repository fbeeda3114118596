//! The pacer in virtual time.

mod advice;
mod annotations;
mod auto;
mod bounds;
mod census;
mod deadlines;
mod deferral;
mod estimates;
mod exports;
mod generated;
mod images;
mod learning;
mod lifting;
mod loans;
mod node;
mod order;
mod properties;
mod rate;
mod record;
mod replay;
mod rules;
mod scenarios;
mod shared;
mod slots;
mod storms;
mod waits;
