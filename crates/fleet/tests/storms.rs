//! Storms as the cluster keeps them, and their sum over many nodes.

use std::time::Duration;

use cripace_core::{
    report, sim,
    storm::{Advice, PodTrack, Point, Storm, Workload},
};
use cripace_fleet::{incident::sum_up, resources::StormRecord};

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
