//! Recorded storms, simulated the other way, and as the cluster keeps them.

use std::time::Duration;

use cripace::unstable::{
    fleet::{incident::sum_up, resources::StormRecord},
    report, sim,
    storm::{Advice, Pod, Point, Storm, Workload},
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

#[test]
fn an_incident_sums_its_storms_up_by_mode_and_borrows_a_cost_that_one_of_them_lacks() {
    let advice = vec![Advice { kind: "ProbeBudgetTight".to_owned(), text: "Give it <more>.".to_owned() }];
    let unseen = storm("observe", &[(Workload { measured: false, ..jvm("shop/cart", 1.0) }, 20, 2)]);
    let seen = storm("enforce", &[(Workload { advice, ..jvm("shop/cart", 10.0) }, 10, 0)]);
    assert_eq!(sim::replay(&unseen).unwrap().guessed, ["shop/cart"]);
    let records = [("a", &unseen), ("b", &unseen), ("<b>", &seen)];
    let incident =
        sum_up(records.map(|(node, storm)| StormRecord::new(node, "", storm.clone(), false).unwrap()).into());
    let (observed, workload) = (&incident.totals["observe"], &incident.workloads[0]);
    assert_eq!((incident.nodes, observed.nodes, observed.pods, observed.probe_kills), (3, 2, 40, 80));
    assert_eq!((workload.pods, workload.unpaced_kills, workload.paced_kills), (50, 80, 0));
    let page = report::render_incident(&incident);
    assert!(page.contains("prevented 80 of the 80 kills") && page.contains("Give it &lt;more&gt;."));
    assert!(!page.contains("guesses") && !page.contains("<b>"));
}

#[test]
fn a_record_fits_its_bound_and_keeps_the_whole_storms_figures() {
    let sized = |pods: u32| {
        let noise = |number: u32| number.wrapping_mul(2_654_435_761);
        let pod = |number: u32| {
            let at =
                |part: u32| Duration::from_millis(u64::from(noise(number * 3 + part) % 10_000 + part * 10_000) * 10);
            Pod::of(&format!("cart-6d4b75cb6d-{:05x}", noise(number) >> 12), at(0), &[at(1)], Some(at(2)))
        };
        let point = |at: u32| Point { at: at as f32, busy: (noise(at) % 800) as f32 / 100.0, ..Point::default() };
        let storm =
            Storm { pods: (0..pods).map(pod).collect(), series: (0..400).map(point).collect(), ..Storm::default() };
        let record = StormRecord::new("a", "", storm, false).unwrap();
        assert!(serde_json::to_string(&record.data).unwrap().len() <= 16_384 + 2);
        let kept = record.storm().unwrap();
        assert_eq!([record.overview.pods, kept.pods.len() + kept.omitted_pods], [pods as usize; 2]);
        kept.omitted_pods
    };
    assert!(sized(250) == 0 && sized(2000) > 0);
}
