//! The sentences that say what a storm would have been like the other way.

use std::collections::{BTreeMap, BTreeSet};

use super::words::{count, duration, visible};
use crate::storm::{Forecast, Simulated};

/// Workloads that a sentence names.
const MAX_NAMES: usize = 5;

fn names(mut names: Vec<String>) -> String {
    let rest = names.split_off(names.len().min(MAX_NAMES)).len();
    names.extend((rest > 0).then(|| format!("{rest} more")));
    visible(&names.join(", "))
}

/// When the last pod of the slowest storm is up.
fn last_up<'a>(mut runs: impl Iterator<Item = &'a Simulated>) -> String {
    let last = runs.try_fold(0.0_f32, |last, run| Some(last.max(run.last_up_seconds?)));
    last.map_or("the last pod would not have been up within half an hour".to_owned(), |last| {
        format!("the last pod would have been up after {}", duration(last))
    })
}

/// Of storms that were all in one `mode`.
pub fn sentences(mode: &str, forecasts: &[&Forecast]) -> Vec<String> {
    if forecasts.is_empty() {
        return Vec::new();
    }
    let (paced, unpaced) = (forecasts.iter().map(|it| &it.paced), forecasts.iter().map(|it| &it.unpaced));
    let mut left = BTreeMap::<&str, usize>::new();
    forecasts.iter().flat_map(|it| &it.kills_left).for_each(|(name, kills)| *left.entry(name).or_default() += kills);
    let (prevented, remaining): (usize, usize) =
        (forecasts.iter().map(|it| it.kills_prevented).sum(), left.values().sum());
    let mut sentences = Vec::new();
    if mode == "enforce" {
        sentences.push(format!(
            "Simulated: without pacing, probes would have killed {}, and {}. With it, the same model has {}, and {}.",
            count(unpaced.clone().map(|run| run.kills).sum(), "start"),
            last_up(unpaced),
            count(paced.clone().map(|run| run.kills).sum(), "kill"),
            last_up(paced),
        ));
    } else {
        let kills = match prevented + remaining {
            0 => "had no kill to prevent".to_owned(),
            all => format!("prevented {prevented} of the {}", count(all, "kill")),
        };
        let wait = duration(paced.clone().map(|run| run.longest_wait_seconds).fold(0.0, f32::max));
        sentences.push(format!(
            "Simulated: enforcing would have {kills}. The longest wait would have been {wait}, and {}.",
            last_up(paced)
        ));
        let left = names(left.iter().map(|(name, kills)| format!("{kills} of {name}")).collect());
        sentences.extend((remaining > 0).then(|| format!("Simulated: it would not have prevented {left}.")));
    }
    let guessed: BTreeSet<String> = forecasts.iter().flat_map(|it| it.guessed.clone()).collect();
    if !guessed.is_empty() {
        let guessed = names(guessed.into_iter().collect());
        sentences
            .push(format!("The simulation guesses what a start costs for {guessed}, since none was seen through."));
    }
    sentences
}
