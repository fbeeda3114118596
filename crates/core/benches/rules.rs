//! Prices each rule of "auto" by switching it off over the generated storms. Every figure is simulated.
//!
//! `cargo bench -p cripace-core --bench rules -- STORMS SEED`

use std::env;

use anyhow::Result;
use cripace_core::{
    pacer::{Pacer, Settings, Tuning},
    sim::random::{self, Summary},
};

fn variants() -> Vec<(&'static str, Tuning)> {
    let all = Tuning::default();
    vec![
        ("Nothing", all),
        ("Fill's margin", Tuning { margin: 1.0, ..all }),
        ("The last wave", Tuning { last_wave: 0.0, ..all }),
        ("CPU from other work", Tuning { share: 0.0, ..all }),
        ("Reserve", Tuning { fade: 1e-3, ..all }),
        ("Learned pauses", Tuning { pause: 0.0, ..all }),
        ("A lower guess after light pods", Tuning { least_guess: all.guess, ..all }),
        ("Protect", Tuning { idle: f64::MIN, ..all }),
        ("Brief pods pass Protect", Tuning { brief: 0.0, ..all }),
        ("A first pod risks its own probe", Tuning { gamble: f64::MAX, ..all }),
        ("Progress", Tuning { patience: f64::MAX, ..all }),
        ("Prompt tries when few are left", Tuning { few: 0, ..all }),
        ("Quorums", Tuning { quorum: 0, ..all }),
        ("Short starts pass long ones", Tuning { outlasts: f64::MAX, ..all }),
        ("Cheapest first", Tuning { cheap_first: 0.0, ..all }),
    ]
}

fn row(name: &str, summary: &Summary) -> String {
    let Summary { harmed, slow, kills_paced, sleeper_kills_paced, refused_creates, each, .. } = summary;
    let late: usize = each.iter().map(|it| it.cheap_late).sum();
    let logs: Vec<f64> = each.iter().filter_map(|it| Some((it.median[1]? / it.median[0]?).ln())).collect();
    let median = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
    format!(
        "| {name} | {harmed} | {slow} | {} | {late} | {refused_creates} | {median:.3} |",
        kills_paced + sleeper_kills_paced
    )
}

fn main() -> Result<()> {
    let numbers: Vec<u64> =
        env::args().skip(1).filter(|it| it != "--bench").map(|it| it.parse()).collect::<Result<_, _>>()?;
    let (storms, seed) = (numbers.first().copied().unwrap_or(300), numbers.get(1).copied().unwrap_or(1));
    println!(
        "| Switched off | Harmed | Slow | Kills | Cheap pods late | Refused creates | Median pod |\n{}|",
        "|---".repeat(7)
    );
    for (name, tuning) in variants() {
        println!("{}", row(name, &random::run(storms, seed, |cores| Pacer::tuned(Settings::default(), cores, tuning))));
    }
    Ok(())
}
