//! Draws storms: as an HTML page with no scripts and nothing to fetch, as an SVG picture, and for a terminal. maud
//! escapes every name and message.

mod axis;
mod bars;
mod chart;
mod felt;
mod findings;
mod incident;
mod page;
mod panels;
mod side_by_side;
mod simulated;
mod tables;
mod terminal;
#[cfg(test)]
mod tests;
mod words;

pub use self::{
    chart::svg,
    incident::{incident_findings, render_incident},
    page::render,
    side_by_side::table,
    simulated::sentences as simulated_sentences,
    terminal::text,
};
