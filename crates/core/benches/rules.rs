//! Prices each rule of "auto" by switching it off over the generated storms. Every figure is simulated.
//!
//! `cargo bench --bench rules -- STORMS SEED [FAMILY [WEIGHTS]]`

use std::env;

use anyhow::Result;
use cripace_core::{
    pacer::{Pacer, Settings, Tuning},
    sim::random::{self, Recipe, Summary, Verdict},
};

fn variants() -> Vec<(&'static str, Tuning)> {
    let all = Tuning::default();
    vec![
        ("Nothing", all),
        ("Safety: starts are taken to fit any probe", Tuning { need: 0.0, ..all }),
        ("Doubting a weight until a start bears it out", Tuning { doubt: all.variation, ..all }),
        ("Probes with no allowance suggest a light pod", Tuning { light_work: 0.0, allowance: 0.0, ..all }),
        ("Headroom", Tuning { headroom: 0.0, ..all }),
        ("A high first guess at a want", Tuning { guess: all.least_want, ..all }),
        ("More delay on a crowded node", Tuning { crowded: 0.0, ..all }),
        ("No waiting for endless starts", Tuning { endless: f64::MAX, ..all }),
        ("Cores are kept for sleepers", Tuning { sleep: 0.0, ..all }),
        ("Short starts do not wait for long ones", Tuning { outlasts: f64::MAX, ..all }),
        ("The last wave", Tuning { last_wave: 0.0, ..all }),
        ("CPU from other work", Tuning { share: 0.0, ..all }),
        ("Tries", Tuning { reluctance: f64::MAX, few: 0, ..all }),
        ("Quorums", Tuning { quorum: 0, ..all }),
        ("First pods first", Tuning { first_pods: 0, ..all }),
        ("Short starts first", Tuning { short_first: 0.0, ..all }),
        ("The foremost pod keeps its turn", Tuning { keeps_turns: false, ..all }),
    ]
}

fn row(name: &str, summary: &Summary) -> String {
    let Summary { harmed, slow, kills_paced, sleeper_kills_paced, each, .. } = summary;
    let late: usize = each.iter().map(|it| it.cheap_late).sum();
    // The geometric mean, in seconds, over the storms in which that pod came up.
    let mean = |of: fn(&Verdict) -> Option<f64>| {
        let logs: Vec<f64> = each.iter().filter_map(of).map(f64::ln).collect();
        let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
        if logs.is_empty() { String::new() } else { format!("{mean:.1}") }
    };
    let kills = kills_paced + sleeper_kills_paced;
    let (median, last) = (mean(|it| it.median[1]), mean(|it| it.last[1]));
    let (unserved, urgent) = (mean(|it| it.figures[1].unserved), mean(|it| it.figures[1].urgent));
    format!("| {name} | {harmed} | {slow} | {kills} | {late} | {median} | {last} | {unserved} | {urgent} |")
}

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).filter(|it| it != "--bench").collect();
    let argument = |place: usize, default: &'static str| arguments.get(place).map_or(default, String::as_str);
    let (storms, seed, family) = (argument(0, "300").parse()?, argument(1, "1").parse()?, argument(2, "wide").parse()?);
    let weights = arguments.get(3).map(|weights| weights.parse()).transpose()?;
    let recipe = Recipe { weights, against_fixed: false, ..Recipe::new(family, seed) };
    println!(
        "| Switched off | Harmed | Slow | Kills | Cheap pods late | Median pod | Last pod | Unserved | Urgent pods |\n{}|",
        "|---".repeat(9)
    );
    for (name, tuning) in variants() {
        println!(
            "{}",
            row(name, &random::run(storms, &recipe, |cores| Pacer::tuned(Settings::default(), cores, tuning)))
        );
    }
    Ok(())
}
