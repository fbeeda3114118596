//! The quickest way to try a change to a rule: it builds the core alone, and sums up 100 generated storms.
//!
//! `cargo run -p cripace-core --example storms [FAMILY]`

use cripace_core::{
    pacer::{Pacer, Settings},
    sim::random::{self, Recipe},
};

fn main() -> anyhow::Result<()> {
    let family = std::env::args().nth(1).map(|family| family.parse()).transpose()?.unwrap_or_default();
    println!("{}", random::run(100, &Recipe::new(family, 1), |cores| Pacer::new(Settings::default(), cores)));
    Ok(())
}
