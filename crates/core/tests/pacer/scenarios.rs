//! The shipped scenarios, as regression tests. Every time here is simulated.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use cripace_core::{
    pacer::{Pacer, Settings},
    sim::{self, Run, Scenario},
    storm::Summary,
};

/// The period of the scenarios' readiness probes.
const PERIOD: Duration = Duration::from_secs(10);

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../scenarios/{name}.toml"))
}

fn load(name: &str) -> Scenario {
    Scenario::load(&path(name)).unwrap()
}

fn paced_run(scenario: &Scenario) -> Run {
    sim::run(scenario, Some(&mut Pacer::new(Settings::default(), scenario.cores as f64)), "")
}

/// Checks that pacing kills, fails and refuses nothing, and that the last pod is in good time. Returns the
/// storm's summaries, unpaced and paced.
fn does_no_harm(name: &str) -> [Summary; 2] {
    let scenario = load(name);
    let (unpaced, paced) = (sim::run(&scenario, None, ""), paced_run(&scenario));
    assert!(paced.results.iter().all(|result| result.kills + result.refused_creates == 0 && !result.failed), "{name}");
    let [unpaced, paced] = [unpaced, paced].map(|run| run.storm.summary());
    assert!(paced.last.unwrap() <= unpaced.last.unwrap().mul_f64(1.25) + PERIOD, "{name}: {paced:?}, {unpaced:?}");
    [unpaced, paced]
}

fn median_ratio([unpaced, paced]: [Summary; 2]) -> f64 {
    paced.median.unwrap().div_duration_f64(unpaced.median.unwrap())
}

/// Checks that every pod became Ready with no restart.
fn paced(scenario: &Scenario) -> Summary {
    let summary = paced_run(scenario).storm.summary();
    assert_eq!((summary.up, summary.restarts), (summary.pods, 0), "{summary:?}");
    summary
}

/// For long enough to see whether probes kill pods.
fn unpaced_restarts(scenario: &Scenario) -> usize {
    sim::run(&Scenario { give_up_after: Duration::from_secs(240), ..scenario.clone() }, None, "")
        .storm
        .summary()
        .restarts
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

/// It is under three waves long, and no probe kills its pods even unpaced, so no pacing is the best limit for it.
#[test]
fn spring_on_192_cores_ends_nearly_as_soon_as_unpaced_and_has_its_median_pod_sooner() {
    let [unpaced, paced] = does_no_harm("spring-192");
    assert!(paced.last.unwrap() <= unpaced.last.unwrap().mul_f64(1.15) && paced.median < unpaced.median, "{paced:?}");
}

#[test]
fn a_drain_causes_no_restart() {
    saved_by_pacing("drain");
}

#[test]
fn a_first_reboot_without_the_api_server_causes_no_restart() {
    saved_by_pacing("reboot");
}

#[test]
fn an_evacuation_with_tight_probes_ends_near_the_floor() {
    saved_by_pacing("evacuation");
    near_the_floor("evacuation");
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
    let unpaced = sim::run(&Scenario { give_up_after: last, ..scenario }, None, "").storm.summary();
    assert_eq!(unpaced.last, None, "{unpaced:?}");
}

#[test]
fn the_labs_storms_that_probes_would_kill_cause_no_restart() {
    for name in ["tomcats", "distinct", "no-readiness", "mixed"] {
        saved_by_pacing(&format!("lab/{name}"));
    }
    paced(&Scenario { watch: false, ..load("lab/tomcats") });
}

#[test]
fn the_labs_storms_that_no_probe_kills_end_in_good_time() {
    for name in ["light", "late", "burner", "disk"] {
        does_no_harm(&format!("lab/{name}"));
    }
    assert!(median_ratio(does_no_harm("lab/no-liveness")) <= 0.55);
}

#[test]
fn ordinary_workloads_are_no_worse_off() {
    for name in ["busy-node", "ci-burst", "light-quorum", "spin-init", "starved-besteffort"] {
        does_no_harm(&format!("harm/{name}"));
    }
}

#[test]
fn a_short_start_does_not_wait_for_a_long_one() {
    for name in ["slow-replay", "light-behind-long"] {
        let [unpaced, paced] = does_no_harm(&format!("harm/{name}")).map(|summary| summary.median.unwrap());
        assert!(paced <= unpaced + PERIOD, "{name}: {paced:?}, {unpaced:?}");
    }
}

#[test]
fn jvms_that_take_a_minute_halve_their_median_the_first_time() {
    let plain = fs::read_to_string(path("minute-jvms")).unwrap();
    let generous = format!("{plain}startup = {{ period = '10s', failures = 360 }}");
    for text in [&plain, &generous, &plain.replace("readiness", "#"), &plain.replace("replicas", "copies")] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let scenario = Scenario::load(file.path()).unwrap();
        let ratio = median_ratio([sim::run(&scenario, None, "").storm.summary(), paced(&scenario)]);
        assert!(ratio <= 0.55, "{ratio}: {text}");
    }
}

#[test]
fn a_mix_of_jvms_has_its_median_pod_sooner() {
    assert!(median_ratio(does_no_harm("jvm-mix")) < 1.0);
}

#[test]
fn a_mix_ends_far_sooner_than_under_one_slot_a_core() {
    let scenario = load("lab/mixed");
    let mut fixed = Pacer::new(Settings { max_starting: Some(2), ..Settings::default() }, 2.0);
    let fixed = sim::run(&scenario, Some(&mut fixed), "").storm.summary();
    assert!(paced(&scenario).last.unwrap() < fixed.last.unwrap().mul_f64(0.6));
}

#[test]
fn a_scenario_gives_the_same_result_every_time() {
    let ready = || paced_run(&load("drain")).storm.pods.into_iter().map(|pod| pod.up_at()).collect::<Vec<_>>();
    assert_eq!(ready(), ready());
}
