//! The shipped scenarios, as regression tests. Every time here is simulated.

use std::{path::Path, time::Duration};

use cripace::unstable::{
    pacer::{Pacer, Settings},
    sim::{self, Scenario},
    timeline::{Summary, Timeline},
};

/// The period of the scenarios' readiness probes.
const PERIOD: Duration = Duration::from_secs(10);

fn load(name: &str) -> Scenario {
    Scenario::load(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("scenarios/{name}.toml"))).unwrap()
}

fn paced_timeline(scenario: &Scenario) -> Timeline {
    sim::run(scenario, Some(&mut Pacer::new(Settings::default(), scenario.cores as f64)), "")
}

/// Checks that every pod became Ready with no restart.
fn paced(scenario: &Scenario) -> Summary {
    let summary = paced_timeline(scenario).summary();
    assert_eq!((summary.ready, summary.restarts), (summary.pods, 0), "{summary:?}");
    summary
}

/// For long enough to see whether probes kill pods.
fn unpaced_restarts(scenario: &Scenario) -> usize {
    sim::run(&Scenario { give_up_after: Duration::from_secs(240), ..scenario.clone() }, None, "").summary().restarts
}

fn near_the_floor(name: &str) {
    let scenario = load(name);
    let (last, floor) = (paced(&scenario).last.unwrap(), sim::floor(&scenario));
    assert!(floor <= last && last <= floor.mul_f64(1.15) + PERIOD, "last {last:?}, floor {floor:?}");
}

fn saved_by_pacing(name: &str) -> Summary {
    let scenario = load(name);
    assert!(unpaced_restarts(&scenario) > 0, "the storm does no harm");
    paced(&scenario)
}

#[test]
fn spring_on_8_cores_ends_near_the_floor() {
    near_the_floor("spring-8");
}

#[test]
fn spring_on_64_cores_ends_near_the_floor() {
    near_the_floor("spring-64");
}

#[test]
fn spring_on_192_cores_ends_near_the_floor() {
    near_the_floor("spring-192");
}

#[test]
fn a_drain_causes_no_restart() {
    saved_by_pacing("drain");
}

#[test]
fn a_reboot_without_the_api_server_causes_no_restart() {
    saved_by_pacing("reboot");
}

#[test]
fn a_lost_zone_causes_no_restart() {
    saved_by_pacing("lost-zone");
}

#[test]
fn a_slow_disk_causes_no_restart_and_is_kept_busy() {
    let disk_bound = Duration::from_secs(40 * 200 / 50);
    assert!(saved_by_pacing("slow-disk").last.unwrap() < disk_bound.mul_f64(1.25));
}

#[test]
fn a_mass_restart_of_ten_deadlines_causes_no_further_restart() {
    assert!(saved_by_pacing("mass-restart").last.unwrap() > 10 * load("mass-restart").call_timeout);
}

#[test]
fn a_cold_pull_behind_a_mesh_causes_no_restart_with_the_watch_or_without() {
    saved_by_pacing("mesh-cold-pull");
    paced(&Scenario { watch: false, ..load("mesh-cold-pull") });
}

#[test]
fn warming_up_after_ready_causes_no_restart() {
    saved_by_pacing("warm-up");
}

#[test]
fn an_overloaded_node_recovers_no_later_than_unpaced() {
    let scenario = load("overloaded");
    let last = paced(&scenario).last.unwrap();
    let unpaced = sim::run(&Scenario { give_up_after: last, ..scenario }, None, "").summary();
    assert_eq!(unpaced.last, None, "{unpaced:?}");
}

#[test]
fn the_labs_storms_cause_no_restart() {
    for name in ["tomcats", "no-liveness", "distinct", "no-readiness", "light", "late", "mixed", "burner", "disk"] {
        paced(&load(&format!("lab/{name}")));
    }
}

#[test]
fn a_mix_ends_far_sooner_than_under_one_slot_a_core() {
    let scenario = load("lab/mixed");
    let mut fixed = Pacer::new(Settings { max_starting: Some(2), ..Settings::default() }, 2.0);
    let fixed = sim::run(&scenario, Some(&mut fixed), "").summary();
    assert!(paced(&scenario).last.unwrap() < fixed.last.unwrap().mul_f64(0.6));
}

#[test]
fn a_scenario_gives_the_same_result_every_time() {
    let ready = || paced_timeline(&load("drain")).pods.into_iter().map(|pod| pod.ready).collect::<Vec<_>>();
    assert_eq!(ready(), ready());
}
