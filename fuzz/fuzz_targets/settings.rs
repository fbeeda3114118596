//! The files that users write: the configuration and scenarios.

#![no_main]

use std::time::Duration;

use cripace_core::{
    config::{Config, export_weights},
    sim::{self, Scenario},
};
use cripace_fuzz::{starts_with_weights, write};
use libfuzzer_sys::fuzz_target;

const NAME: &str = "file.toml";

fn configuration(config: Config, text: &str) {
    let Config { settings, weights, .. } = config.clone();
    let times = Duration::from_secs(1)..=Duration::from_secs(86_400);
    assert!(settings.max_wait.iter().chain([&settings.slot_timeout]).all(|time| times.contains(time)));
    let counts = [settings.max_starting, settings.burst, settings.max_in_flight];
    assert!(counts.iter().flatten().all(|count| (1..=1_000_000).contains(count)));
    assert!(settings.rate.is_none_or(|rate| (1.0 / 3600.0..=1e6).contains(&rate)));

    // A string of several lines keeps its line ends.
    if !["\r", "\u{feff}", "'''", r#"""""#].iter().any(|special| text.contains(special)) {
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(Config::load(&write(NAME, from_windows.as_bytes())).unwrap(), config);
    }
    if !weights.is_empty() {
        let exported = export_weights(weights.clone()).unwrap();
        let imported = Config::load(&write(NAME, exported.as_bytes())).unwrap().weights;
        assert_eq!(imported.len(), weights.len());
        assert_eq!(export_weights(imported).unwrap(), exported);
    }
    starts_with_weights(settings, weights);
}

fn scenario(scenario: &Scenario) {
    let pods: usize = scenario.workloads.iter().map(|workload| workload.replicas * workload.copies).sum();
    assert!((1..=2500).contains(&pods) && scenario.cores > 0);
    for container in scenario.workloads.iter().flat_map(|workload| &workload.containers) {
        let (least, most) = container.cpu_seconds;
        assert!(0.0 <= least && least <= most && most <= 1e6 && container.cores > 0.0);
        assert!(container.readiness.iter().chain(&container.liveness).all(|probe| probe.period.as_secs() > 0));
    }
    if pods <= 50 {
        sim::floor(scenario);
    }
}

fuzz_target!(|data: &[u8]| {
    let path = write(NAME, data);
    match Scenario::load(&path) {
        Ok(loaded) => return scenario(&loaded),
        Err(error) => assert!(error.to_string().contains(NAME), "{error}"),
    }
    match Config::load(&path) {
        Ok(config) => configuration(config, str::from_utf8(data).unwrap()),
        Err(error) => assert!(error.to_string().contains(NAME), "{error}"),
    }
});
