//! A quick slice of the generated storms. `docs/benchmarks.md` has the figures for a thousand.

use cripace_core::{
    pacer::{Pacer, Settings},
    sim::random::{self, Verdict},
};

/// The small storms among the first of a seed, since the large ones take minutes in a debug build.
fn slice(count: u64, settings: &Settings) -> Vec<Verdict> {
    let storms = (0..count).map(|number| (number, random::storm(2, number)));
    let small = storms
        .filter(|(_, storm)| storm.scenario.workloads.iter().map(|it| it.replicas * it.copies).sum::<usize>() <= 40);
    small.map(|(number, storm)| random::judge(number, &storm, |cores| Pacer::new(settings.clone(), cores))).collect()
}

#[test]
fn generated_storms_are_not_harmed_or_slowed_and_lose_most_of_their_kills() {
    let verdicts = slice(60, &Settings::default());
    assert!(verdicts.len() >= 15);
    let bad: Vec<_> = verdicts.iter().filter(|it| it.harmed_pods > 0 || it.slow.is_some()).collect();
    assert!(bad.is_empty(), "{bad:?}");
    let kills =
        |run: usize| verdicts.iter().filter(|it| !it.first_with_sleepers).map(|it| it.kills[run]).sum::<usize>();
    assert!(kills(0) > 100 && 10 * kills(1) <= kills(0), "{} of {}", kills(1), kills(0));
}

#[test]
fn the_judge_finds_fault_with_one_slot_and_none_with_observe_mode() {
    let strict = slice(15, &Settings { max_starting: Some(1), ..Settings::default() });
    assert!(strict.iter().any(|it| it.harmed_pods > 0) && strict.iter().any(|it| it.slow.is_some()));
    let observed = slice(15, &Settings { observe: true, ..Settings::default() });
    assert!(observed.iter().all(|it| it.harmed_pods == 0 && it.kills[0] == it.kills[1] && it.last[0] == it.last[1]));
}
