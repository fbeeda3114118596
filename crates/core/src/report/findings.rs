//! The sentences that say what happened in a storm.

use strum::VariantArray;

use super::words::{SIGNALS, count, duration, number, visible};
use crate::pacer::Limit;
use crate::storm::{Phase, PodTrack, Storm, Summary};

/// How many notes are given as sentences. The table has the rest.
const MAX_NOTES: usize = 5;

pub(super) fn findings(storm: &Storm, summary: &Summary) -> Vec<String> {
    let mut findings = Vec::new();
    let mut say = |applies: bool, text: String| findings.extend(applies.then_some(text));
    let pods = |such: &dyn Fn(&PodTrack) -> bool| storm.pods.iter().filter(|pod| such(pod)).count();

    say(storm.ongoing, "The storm was not over when this was recorded.".to_owned());
    say(
        storm.unwatched,
        "The node could not watch its pods for some of the time. Kills then show only as restarts.".to_owned(),
    );
    let omitted = count(storm.omitted_pods, "later pod");
    say(storm.omitted_pods > 0, format!("The chart and the figures leave out {omitted}."));
    let would_hold = pods(&|pod| pod.would_hold.is_some());
    say(would_hold > 0, format!("With pacing enforced, {} would have been held.", count(would_hold, "pod")));
    say(summary.not_up > 0, format!("{} had not come up by the end.", count(summary.not_up, "pod")));
    let gone = summary.pods - summary.up - summary.not_up;
    say(gone > 0, format!("{} ended or got deleted without coming up.", count(gone, "pod")));
    say(!summary.limits.is_empty(), waits(&summary.limits));
    let refusals = count(summary.refusals, "call");
    say(summary.refusals > 0, format!("The kubelet was handed back {refusals}, which it reports as errors."));
    let (restarted, killed) =
        (count(pods(&|pod| pod.restart_count > 0), "pod"), count(summary.probe_kills, "container"));
    let restarted = (summary.restarts > 0).then(|| format!("{restarted} restarted."));
    let killed = (summary.probe_kills > 0).then(|| format!("Probes killed {killed} that had not finished starting."));
    let harm = restarted.into_iter().chain(killed).collect::<Vec<_>>().join(" ");
    say(!harm.is_empty(), harm);
    let expired = pods(&|pod| pod.changes.iter().any(|change| change.phase == Phase::Expired));
    say(expired > 0, format!("{} did not come up before the slot expired.", count(expired, "pod")));
    let borrowers = pods(&|pod| pod.lent_cores > 0.0);
    say(borrowers > 0, format!("{} borrowed idle CPU to start.", count(borrowers, "pod")));
    let pressure = pressure(storm);
    say(!pressure.is_empty(), format!("Pressure was above its threshold: {}.", pressure.join(", ")));
    let others = storm.other_work.iter().map(|(name, cores)| format!("{} ({})", visible(name), number(*cores)));
    let others = others.collect::<Vec<_>>().join(", ");
    say(!others.is_empty(), format!("The busiest other work, in cores at its peak: {others}."));
    let advice = storm.workloads.iter().flat_map(|it| it.advice.iter().map(|advice| (&it.name, &advice.text)));
    findings.extend(advice.map(|(name, text)| visible(&format!("{name}: {text}"))));
    findings.extend(notes(storm));
    findings
}

fn waits(limits: &[(String, f32)]) -> String {
    let total: f32 = limits.iter().map(|(_, seconds)| seconds).sum();
    let shares = limits.iter().map(|(word, seconds)| (word, (100.0 * seconds / total).round()));
    let shares = shares.filter(|(_, share)| *share >= 1.0).map(|(word, share)| {
        let known = Limit::VARIANTS.iter().find(|limit| limit.into_str() == word);
        let meaning = known.map_or("a limit", |limit| limit.explanation());
        format!("{share}% for {meaning} ({})", visible(word))
    });
    format!("Time spent waiting: {}.", shares.collect::<Vec<_>>().join(", "))
}

/// Each signal that passed its threshold, and for how long.
fn pressure(storm: &Storm) -> Vec<String> {
    let above = |signal: usize| {
        let starts = [0.0].into_iter().chain(storm.series.iter().map(|point| point.at));
        let points = storm.series.iter().zip(starts).filter(|(point, _)| point.pressure[signal] > 1.0);
        points.map(|(point, start)| point.at - start).sum::<f32>()
    };
    let signals = SIGNALS.iter().enumerate().map(|(index, (_, name))| (name, above(index)));
    signals.filter(|(_, time)| *time > 0.0).map(|(name, time)| format!("{name} for {}", duration(time))).collect()
}

/// Replicas tend to have the same note, so each is given once.
fn notes(storm: &Storm) -> Vec<String> {
    let mut notes: Vec<(&str, &PodTrack, usize)> = Vec::new();
    for (pod, note) in storm.pods.iter().filter_map(|pod| Some((pod, pod.note.as_deref()?))) {
        match notes.iter_mut().find(|(known, ..)| *known == note) {
            Some((.., others)) => *others += 1,
            None => notes.push((note, pod, 0)),
        }
    }
    let rest = notes.len().saturating_sub(MAX_NOTES);
    let sentences = notes.into_iter().take(MAX_NOTES).map(|(note, pod, others)| match others {
        0 => format!("{}: {}", pod.full_name(), visible(note)),
        _ => format!("{} and {}: {}", pod.full_name(), count(others, "other"), visible(note)),
    });
    sentences.chain((rest > 0).then(|| format!("The table has {}.", count(rest, "more note")))).collect()
}
