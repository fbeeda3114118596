//! Storms as the cluster keeps them, and their sum over many nodes.

use std::time::Duration;

use cripace_core::{
    report, sim,
    storm::{Advice, Outage, OutageLog, Phase, PodTrack, Point, Storm, Workload},
};
use cripace_fleet::{felt, incident::sum_up, resources::StormRecord};

/// 45 seconds of a storm of one JVM workload, `shop/cart`, in which each pod was killed `probe_kills` times.
fn storm(mode: &str, cost: Workload, pods: usize, probe_kills: usize) -> Storm {
    let workload =
        Workload { name: "shop/cart".to_owned(), cores: 2.0, budget_seconds: Some(20.0), probed: true, ..cost };
    let pod = PodTrack {
        workload: workload.name.clone(),
        probe_kills,
        ..PodTrack::of("cart", Duration::ZERO, &[Duration::ZERO], None)
    };
    let (pods, workloads) = (vec![pod; pods], vec![workload]);
    Storm { mode: mode.to_owned(), seconds: 45.0, cores: 4.0, pods, workloads, ..Storm::default() }
}

#[test]
fn an_incident_sums_its_storms_up_by_mode_and_borrows_a_cost_that_one_of_them_lacks() {
    let advice = vec![Advice { kind: "ProbeBudgetTight".to_owned(), text: "Give it <more>.".to_owned() }];
    let unseen = storm("observe", Workload { cpu_seconds: 1.0, ..Workload::default() }, 20, 2);
    let seen = storm("enforce", Workload { cpu_seconds: 10.0, measured: true, advice, ..Workload::default() }, 10, 0);
    assert_eq!(sim::replay(&unseen).simulated.unwrap().guessed, ["shop/cart"]);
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
            PodTrack::of(&format!("cart-6d4b75cb6d-{:05x}", noise(number) >> 12), at(0), &[at(1)], Some(at(2)))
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

/// An observed storm that began at 1,000 s. Its `pods` of `shop/cart` started together, and were all Ready after `seconds`.
fn crowd(pods: usize, seconds: u64) -> Storm {
    let mut storm = storm("observe", Workload { cpu_seconds: 8.0, measured: true, ..Workload::default() }, pods, 0);
    storm.workloads[0].budget_seconds = None;
    storm.pods.iter_mut().for_each(|pod| pod.enter(seconds as f32, Phase::Ready, None));
    Storm { began: 1000, ..storm }
}

fn record(storm: Storm) -> StormRecord {
    StormRecord::new("a", "", storm, false).unwrap()
}

#[test]
fn the_report_leads_with_what_users_felt_beside_its_forecast() {
    let outage =
        |workload: &str, from: f64, until: f64| Outage { workload: workload.to_owned(), from, until: Some(until) };
    let outages = vec![
        outage("shop/cart", 999.0, 1022.0),
        outage("shop/cart", 900.0, 950.0),
        outage("shop/other", 999.0, 1010.0),
    ];
    let findings = |watched: &[(f64, Option<f64>)]| {
        let mut incident = sum_up(vec![record(crowd(10, 22))]);
        felt::add(&mut incident, &OutageLog { watched: watched.to_vec(), outages: outages.clone() }, 2000.0);
        (report::incident_findings(&incident).join("\n"), incident.felt.remove("observe").unwrap())
    };
    let (text, felt) = findings(&[(0.0, None)]);
    let [(workload, unserved)] = &felt.unserved.unwrap()[..] else { panic!("{text}") };
    assert!(text.starts_with("What users felt") && workload == "shop/cart" && felt.unseen.is_empty(), "{text}");
    assert_eq!(
        [unserved.measured, felt.out_of_service.measured, felt.longest_evacuation.measured],
        [23.0, 220.0, 22.0]
    );
    assert!(unserved.simulated.unwrap() < 12.0 && felt.out_of_service.simulated.unwrap() < 180.0, "{text}");

    assert!(findings(&[(0.0, Some(1001.0)), (1007.0, None)]).0.contains("For 6s no controller was watching"));
    let (text, felt) = findings(&[(0.0, Some(990.0))]);
    assert!(
        felt.unserved.is_none() && text.contains("unknown") && text.contains("No controller was watching"),
        "{text}"
    );
}

#[test]
fn a_pod_that_was_moved_does_not_count_as_one_that_failed_to_come_up() {
    let mut storm = crowd(10, 22);
    storm.pods.iter_mut().take(3).for_each(|pod| pod.changes.last_mut().unwrap().phase = Phase::Deleted);
    let incident = sum_up(vec![record(storm)]);
    assert!(report::incident_findings(&incident).concat().contains("7 of 7 pods up"));
    assert!(!report::render_incident(&incident).contains(" of 10"));
}

#[test]
fn a_workload_is_told_of_only_one_probe_to_set() {
    let advised = |began: i64, kinds: &[&str]| {
        let advice = kinds.iter().map(|kind| Advice { kind: (*kind).to_owned(), text: String::new() }).collect();
        record(Storm { began, ..storm("observe", Workload { advice, ..Workload::default() }, 5, 0) })
    };
    let incident =
        sum_up(vec![advised(1, &["ProbeKillsStarts", "CPULimitThrottles"]), advised(2, &["ProbeBudgetTight"])]);
    let kinds = Vec::from_iter(incident.workloads[0].advice.iter().map(|it| &*it.kind));
    assert_eq!(kinds, ["CPULimitThrottles", "ProbeBudgetTight"]);
}

#[test]
fn an_outage_with_no_end_counts_only_for_as_long_as_it_is_known_to_have_lasted() {
    let mut incident = sum_up(vec![record(crowd(10, 22))]);
    let outages = vec![Outage { workload: "shop/cart".to_owned(), from: 1000.0, until: None }];
    felt::add(&mut incident, &OutageLog { watched: vec![(0.0, None)], outages }, 1030.0);
    let (_, unserved) = incident.felt["observe"].unserved.as_ref().unwrap()[0];
    assert_eq!((unserved.measured, unserved.unfinished), (18.0, true));
}

#[test]
fn a_simulated_time_whose_pods_never_came_up_is_only_a_lower_bound() {
    let hopeless = storm("observe", Workload { cpu_seconds: 60.0, measured: true, ..Workload::default() }, 2, 2);
    let outages = vec![Outage { workload: "shop/cart".to_owned(), from: 1000.0, until: None }];
    for (storm, is_open) in [(Storm { began: 1000, ..hopeless }, true), (crowd(10, 22), false)] {
        let mut incident = sum_up(vec![record(storm)]);
        felt::add(&mut incident, &OutageLog { watched: vec![(0.0, None)], outages: outages.clone() }, 1034.0);
        let felt = &incident.felt["observe"];
        for time in [felt.out_of_service, felt.longest_evacuation] {
            assert_eq!((time.simulated > Some(1800.0), time.simulated_unfinished), (is_open, is_open), "{felt:?}");
        }
        assert_eq!(felt.unserved.as_ref().unwrap()[0].1.simulated_unfinished, is_open, "{felt:?}");
        let rows = report::incident_findings(&incident);
        assert_eq!(rows.iter().filter(|it| it.ends_with("or more")).count(), if is_open { 4 } else { 0 }, "{rows:#?}");
    }
}
