//! Generated storms, of every size. `docs/benchmarks.md` has the figures for thousands.

use cripace_core::{
    pacer::{Pacer, Settings},
    sim::random::{self, Family, Knowledge, Recipe, Summary},
};

fn run(count: u64, recipe: Recipe, settings: Settings) -> Summary {
    random::run(count, &recipe, |cores| Pacer::new(settings.clone(), cores))
}

#[test]
fn mixed_storms_are_seldom_harmed_or_slowed_and_lose_most_of_their_kills() {
    let summary = run(60, Recipe::new(Family::Mixed, 2), Settings::default());
    assert!(summary.each.iter().any(|storm| storm.pods > 200));
    assert!(summary.harmed == 0 && summary.slow <= 2, "{summary}");
    assert!(summary.kills_unpaced > 1000 && 10 * summary.kills_paced <= summary.kills_unpaced, "{summary}");
}

#[test]
fn evacuations_end_as_well_as_under_the_best_fixed_limit() {
    for (family, weights, median) in
        [(Family::Evacuation, Knowledge::None, 1.05), (Family::Reboot, Knowledge::Given, 0.95)]
    {
        let summary = run(16, Recipe { weights: Some(weights), ..Recipe::new(family, 2) }, Settings::default());
        let fixed = summary.best_fixed.as_ref().unwrap();
        assert!(
            summary.kills_unpaced + summary.sleeper_kills_unpaced > 500 && fixed.storms_with_more_kills <= 1,
            "{summary}"
        );
        assert!(fixed.median_ratio.0[&50] <= median && fixed.last_ratio.0[&50] <= 1.05, "{summary}");
    }
}

#[test]
fn wider_storms_sleepers_and_members_are_seldom_killed_and_their_workloads_are_served_in_time() {
    for family in [Family::Wide, Family::Sleepers, Family::Members] {
        let summary = run(12, Recipe::new(family, 2), Settings::default());
        let fixed = summary.best_fixed.as_ref().unwrap();
        assert!(summary.kills_unpaced + summary.sleeper_kills_unpaced > 100, "{summary}");
        assert!(fixed.storms_with_more_kills <= 1 && fixed.unserved_ratio.0[&50] <= 1.05, "{summary}");
    }
}

#[test]
fn wrong_weights_get_no_more_pods_killed_than_none() {
    let recipe = Recipe { weights: Some(Knowledge::Wrong), against_fixed: false, ..Recipe::new(Family::Wide, 2) };
    assert_eq!(run(20, recipe, Settings::default()).worse_than_knowing_nothing, Some(0));
}

#[test]
fn the_judge_finds_fault_with_one_slot_and_none_with_observe_mode() {
    let (mixed, observe) =
        (Recipe { cores: Some(4), ..Recipe::new(Family::Mixed, 2) }, Settings { observe: true, ..Settings::default() });
    let strict = run(12, mixed, Settings { max_starting: Some(1), ..Settings::default() });
    assert!(strict.harmed > 0 && strict.slow > 0, "{strict}");
    let observed = run(12, mixed, observe.clone()).each;
    assert!(observed.iter().all(|it| it.harmed_pods == 0 && it.kills[0] == it.kills[1] && it.last[0] == it.last[1]));
    let unpaced = run(3, Recipe { time_scale: 0.1, ..Recipe::new(Family::Evacuation, 2) }, observe);
    assert_eq!(unpaced.best_fixed.unwrap().storms_with_more_kills, 3);
}

#[test]
fn weights_from_statuses_get_no_more_pods_killed_than_none() {
    let recipe =
        Recipe { weights: Some(Knowledge::Scanned), against_fixed: false, ..Recipe::new(Family::Evacuation, 2) };
    assert_eq!(run(12, recipe, Settings::default()).worse_than_knowing_nothing, Some(0));
}
