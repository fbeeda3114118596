//! What happened to each pod and why, and the storms that they make up. It is made from what the pacer emits and from
//! its snapshots, and decides nothing.

mod advice;
mod entry;
mod follow;
mod history;
mod loans;
mod milestone;
mod notices;
mod recorder;
mod state;
mod storms;
mod track;
mod wait;
mod words;
mod workloads;

pub use self::{
    advice::startup_probe,
    history::PodHistory,
    milestone::Milestone,
    notices::{Notice, Subject},
    state::Record,
};
