//! Recorded storms, simulated the other way, and as the cluster keeps them.

use std::time::Duration;

use cripace_core::{
    report, sim,
    storm::{Pod, Storm, Workload},
};

fn jvm(name: &str, cpu_seconds: f32) -> Workload {
    let (name, budget_seconds) = (name.to_owned(), Some(20.0));
    Workload { name, cores: 2.0, cpu_seconds, measured: true, budget_seconds, probed: true, ..Workload::default() }
}

/// Each workload has so many pods, of which each was killed so often.
pub fn storm(mode: &str, workloads: &[(Workload, usize, usize)]) -> Storm {
    let pods = workloads.iter().flat_map(|(workload, pods, probe_kills)| {
        (0..*pods).map(|number| Pod {
            workload: workload.name.clone(),
            probe_kills: *probe_kills,
            ..Pod::of(&format!("{}-{number}", workload.name), Duration::ZERO, &[Duration::ZERO], None)
        })
    });
    let (pods, workloads) = (pods.collect(), workloads.iter().map(|it| it.0.clone()).collect());
    Storm {
        mode: mode.to_owned(),
        began: 1_700_000_000,
        seconds: 60.0,
        cores: 4.0,
        pods,
        workloads,
        ..Storm::default()
    }
}

#[test]
fn after_observe_mode_the_kills_that_pacing_prevents_are_told_from_those_that_it_cannot() {
    let observed = storm("observe", &[(jvm("shop/cart", 10.0), 20, 2), (jvm("shop/slow", 60.0), 1, 3)]);
    let forecast = sim::replay(&observed).unwrap();
    assert_eq!((forecast.kills_prevented, &forecast.kills_left[..]), (40, &[("shop/slow".to_owned(), 3)][..]));
    assert!(forecast.paced.longest_wait_seconds > 40.0 && forecast.unpaced.longest_wait_seconds < 10.0, "{forecast:?}");
    let page = report::render(&observed, Some(&forecast));
    for words in
        ["Simulated: enforcing would have prevented 40 of the 43 kills.", "would not have prevented 3 of shop/slow"]
    {
        assert!(page.contains(words), "{words}");
    }
}

#[test]
fn a_paced_storm_is_replayed_with_its_own_settings_and_without_pacing() {
    let mut paced = storm("enforce", &[(jvm("shop/cart", 10.0), 20, 0)]);
    let usual = sim::replay(&paced).unwrap();
    assert!(usual.unpaced.kills >= 20 && usual.paced.kills == 0, "{usual:?}");
    paced.settings = "[pacing]\nrate = '6/min'".to_owned();
    assert!(sim::replay(&paced).unwrap().paced.longest_wait_seconds > 180.0);
}

#[test]
fn a_storm_of_the_first_release_is_not_replayed_and_an_odd_one_does_no_harm() {
    let mut odd = storm(
        "observe",
        &[(Workload { cores: -1.0, idle_seconds: 1e30, cpu_limit: Some(0.0), ..jvm("", 1e30) }, 2, 1)],
    );
    (odd.cores, odd.settings) = (0.0, "]".to_owned());
    assert_eq!(sim::replay(&odd).unwrap().paced.last_up_seconds, None);
    assert_eq!(sim::replay(&Storm { workloads: Vec::new(), ..odd }), None);
}
