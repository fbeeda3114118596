//! The sentences that say how storms went, and what they would have been like the other way.

use std::collections::{BTreeMap, BTreeSet};

use super::words::{count, duration};
use crate::{
    storm::{Comparison, Figures, Forecast},
    text::{count_seen, names},
};

/// For several storms, the median is the middle storm's and the longest time is the worst storm's.
fn times(storms: &[&Figures]) -> String {
    let mut medians: Vec<f32> = storms.iter().map(|it| it.median_to_ready_seconds.unwrap_or(f32::INFINITY)).collect();
    medians.sort_by(f32::total_cmp);
    let median = medians.get(medians.len() / 2).copied().filter(|median| median.is_finite());
    let longest = storms.iter().try_fold(0.0_f32, |most, it| Some(most.max(it.longest_to_ready_seconds?)));
    let ready = match (median.map(duration), longest.map(duration)) {
        (Some(median), Some(longest)) => format!("{median} to Ready for the median pod and {longest} for the slowest"),
        (Some(median), None) => {
            format!("{median} to Ready for the median pod, while some pods were not Ready by the end of the record")
        }
        (None, _) => "most pods not Ready by the end of the record".to_owned(),
    };
    let kills = storms.iter().map(|it| it.kills).fold(0, usize::saturating_add);
    let kills = count_seen(kills, "kill", storms.iter().any(|it| it.unwatched));
    let serving = storms.iter().filter_map(|it| it.serving_wait_seconds).reduce(|a, b| a + b);
    let serving = serving.map(|wait| format!(" Serving pods waited {} in all for a CPU.", duration(wait)));
    format!("{kills}, and {ready}.{}", serving.unwrap_or_default())
}

/// The sentences for storms that were all in one `mode`.
pub fn sentences(mode: &str, storms: &[&Comparison]) -> Vec<String> {
    let measured: Vec<&Figures> = storms.iter().filter_map(|it| it.measured.as_ref()).collect();
    let forecasts: Vec<&Forecast> = storms.iter().filter_map(|it| it.simulated.as_ref()).collect();
    let mut sentences = Vec::from_iter((!measured.is_empty()).then(|| format!("Measured: {}", times(&measured))));
    if let Some(why) = storms.iter().find_map(|it| it.no_forecast.as_ref()) {
        sentences.push(match storms.iter().filter(|it| it.no_forecast.is_some()).count() {
            _ if storms.len() == 1 => format!("There is no forecast, because {why}."),
            missed => format!("There is no forecast for {}. In the worst of them, {why}.", count(missed, "storm")),
        });
    }
    if forecasts.is_empty() {
        return sentences;
    }
    if forecasts.len() < storms.len() {
        sentences.push(format!("What is simulated covers {} of these {} storms.", forecasts.len(), storms.len()));
    }
    if mode == "enforce" {
        let unpaced: Vec<&Figures> = forecasts.iter().map(|it| &it.unpaced).collect();
        sentences.push(format!("Simulated: without pacing, {}", times(&unpaced)));
    } else {
        sentences.extend(if_enforced(&forecasts));
    }
    let guessed: BTreeSet<String> = forecasts.iter().flat_map(|it| it.guessed.clone()).collect();
    if !guessed.is_empty() {
        let guessed = names(guessed);
        sentences
            .push(format!("The simulation guesses what a start costs for {guessed}, since none was seen through."));
    }
    sentences
}

fn if_enforced(forecasts: &[&Forecast]) -> Vec<String> {
    let paced: Vec<&Figures> = forecasts.iter().map(|it| &it.paced).collect();
    let mut left = BTreeMap::<&str, usize>::new();
    forecasts.iter().flat_map(|it| &it.kills_left).for_each(|(name, kills)| *left.entry(name).or_default() += kills);
    let (prevented, remaining): (usize, usize) =
        (forecasts.iter().map(|it| it.kills_prevented).sum(), left.values().sum());
    let kills = match prevented + remaining {
        0 => "had no kill to prevent".to_owned(),
        all => format!("prevented {prevented} of the {}", count(all, "kill")),
    };
    let wait = duration(paced.iter().map(|run| run.longest_wait_seconds).fold(0.0, f32::max));
    let mut sentences = vec![
        format!("Simulated: with pacing, {}", times(&paced)),
        format!("Simulated: enforcing would have {kills}. The longest wait would have been {wait}."),
    ];
    let left = names(left.iter().map(|(name, kills)| format!("{kills} of {name}")));
    sentences.extend((remaining > 0).then(|| format!("Simulated: it would not have prevented {left}.")));
    sentences
}
