//! Recorded storms, simulated the other way.

use std::time::Duration;

use cripace_core::{
    pacer::{Pacer, Settings},
    report,
    sim::{
        self, Probe,
        random::{Family, Recipe},
    },
    storm::{Phase, PodTrack, Point, Storm, Workload},
};

/// It takes 5 s alone, and a probe kills it after `budget` seconds.
fn jvm(name: &str, budget: Option<f32>) -> Workload {
    let (name, cpu_seconds) = (name.to_owned(), 10.0);
    Workload {
        name,
        cores: 2.0,
        cpu_seconds,
        measured: true,
        budget_seconds: budget,
        probed: true,
        ..Workload::default()
    }
}

/// Each pod has its workload, its arrival and when it was Ready in seconds, and its kills.
fn storm(mode: &str, seconds: f32, pods: &[(&Workload, u64, Option<u64>, usize)]) -> Storm {
    let pod = |(workload, arrived, ready, probe_kills): &(&Workload, u64, Option<u64>, usize)| {
        let (arrived, ready) = (Duration::from_secs(*arrived), ready.map(Duration::from_secs));
        PodTrack {
            workload: workload.name.clone(),
            probe_kills: *probe_kills,
            ..PodTrack::of("pod", arrived, &[arrived], ready)
        }
    };
    let mut workloads: Vec<Workload> = pods.iter().map(|(workload, ..)| (*workload).clone()).collect();
    workloads.dedup();
    Storm {
        mode: mode.to_owned(),
        seconds,
        ongoing: pods.iter().any(|(_, _, ready, _)| ready.is_none()),
        cores: 4.0,
        pods: pods.iter().map(pod).collect(),
        series: vec![Point { at: seconds, serving_wait: Some(0.5), ..Point::default() }],
        workloads,
        ..Storm::default()
    }
}

fn says(storm: &Storm, sentences: &[&str]) {
    let page = report::render(storm, &sim::replay(storm));
    sentences.iter().for_each(|words| assert!(page.contains(words), "{words}: {:?}", sim::replay(storm)));
}

#[test]
fn after_observe_mode_the_kills_that_pacing_prevents_are_told_from_those_that_it_cannot() {
    let (cart, slow) = (jvm("shop/cart", Some(20.0)), Workload { cpu_seconds: 60.0, ..jvm("shop/slow", Some(20.0)) });
    let observed = storm("observe", 60.0, &[vec![(&cart, 0, None, 2); 20], vec![(&slow, 0, None, 2)]].concat());
    let forecast = sim::replay(&observed).simulated.unwrap();
    assert_eq!((forecast.kills_prevented, &forecast.kills_left[..]), (40, &[("shop/slow".to_owned(), 2)][..]));
    assert!(forecast.paced.longest_wait_seconds > 40.0 && forecast.unpaced.longest_wait_seconds == 0.0, "{forecast:?}");
    says(&observed, &["enforcing would have prevented 40 of the 42 kills.", "would not have prevented 2 of shop/slow"]);
}

#[test]
fn a_crowd_with_one_late_pod_is_replayed_as_a_crowd() {
    let cart = jvm("shop/cart", Some(20.0));
    let observed = storm("observe", 60.0, &[vec![(&cart, 0, None, 2); 20], vec![(&cart, 59, None, 0)]].concat());
    let forecast = sim::replay(&observed).simulated.unwrap();
    assert!(forecast.unpaced.kills >= 40 && forecast.paced.longest_wait_seconds > 40.0, "{forecast:?}");
}

#[test]
fn pods_that_were_deleted_are_killed_no_more_in_the_control() {
    let cart = jvm("shop/cart", Some(20.0));
    let mut observed = storm("observe", 300.0, &[(&cart, 0, None, 1); 20]);
    observed.pods.iter_mut().for_each(|pod| pod.enter(30.0, Phase::Deleted, None));
    assert_eq!(sim::replay(&observed).no_forecast, None);
}

#[test]
fn a_storm_that_the_model_misses_by_over_a_third_gets_no_forecast() {
    let (cart, safe) = (jvm("shop/cart", Some(20.0)), jvm("shop/safe", None));
    let killed = storm("observe", 60.0, &[(&cart, 0, None, 30); 2]);
    says(&killed, &["Measured: 60 kills", "There is no forecast, because the model has 0 kills where there were 60."]);
    let slow = storm("observe", 95.0, &[(&safe, 0, Some(90), 0); 20]);
    says(&slow, &["for the median time to Ready, which was 1m30s"]);
    assert_eq!([killed, slow].map(|storm| sim::replay(&storm).simulated), [None, None]);
}

#[test]
fn a_team_with_good_probes_is_shown_the_times_and_the_wait_of_serving_pods() {
    let safe = jvm("shop/safe", None);
    let observed = storm("observe", 60.0, &[(&safe, 0, Some(55), 0); 20]);
    let measured = "Measured: 0 kills, and 55 s to Ready for the median pod and 55 s for the slowest. \
                    Serving pods waited 30 s in all for a CPU.";
    says(&observed, &[measured, "Simulated: with pacing, 0 kills"]);
    let paced = sim::replay(&observed).simulated.unwrap().paced;
    assert!(paced.median_to_ready_seconds < Some(40.0) && paced.serving_wait_seconds.unwrap() < 15.0, "{paced:?}");
}

#[test]
fn a_paced_storm_is_replayed_with_its_own_settings_and_without_pacing() {
    let cart = jvm("shop/cart", Some(20.0));
    let pods: Vec<_> = (0..20).map(|turn| (&cart, 0, Some(7 + 10 * turn), 0)).collect();
    let mut paced = storm("enforce", 200.0, &pods);
    assert_eq!(sim::replay(&paced).simulated, None, "the default settings would have been far quicker");
    paced.settings = "[pacing]\nrate = '6/min'".to_owned();
    let forecast = sim::replay(&paced).simulated.unwrap();
    assert!(forecast.unpaced.kills >= 20 && forecast.paced.longest_wait_seconds > 180.0, "{forecast:?}");
}

#[test]
fn a_storm_of_the_first_release_is_not_replayed_and_an_odd_one_does_no_harm() {
    let odd =
        Workload { cores: -1.0, idle_seconds: 1e30, cpu_limit: Some(0.0), cpu_seconds: 1e30, ..jvm("", Some(20.0)) };
    let odd = Storm { cores: 0.0, settings: "]".to_owned(), ..storm("observe", 30.0, &[(&odd, 0, None, 1); 2]) };
    assert_eq!(sim::replay(&odd).simulated.unwrap().paced.last_up_seconds, None);
    says(&Storm { workloads: Vec::new(), ..odd }, &["the record does not say what its pods cost"]);
}

#[test]
fn a_pod_that_a_disruption_budget_kept_back_comes_as_soon_as_pacing_has_its_sibling_ready() {
    let (cart, crowd) = (Workload { priority: 10, ..jvm("shop/cart", None) }, jvm("shop/crowd", None));
    let last_up = |third_arrives: u64| {
        let third = (&cart, third_arrives, Some(third_arrives + 6), 0);
        let pods = [vec![(&cart, 0, Some(31), 0); 2], vec![third], vec![(&crowd, 0, Some(31), 0); 10]].concat();
        let forecast = sim::replay(&storm("observe", third_arrives as f32 + 6.0, &pods)).simulated.unwrap();
        forecast.paced.last_up_seconds.unwrap() - third_arrives as f32
    };
    assert!(last_up(36) < 3.0, "it came within one retry of the drain, so it would have come sooner");
    assert!(last_up(60) >= 5.0, "it came at a time of its own");
}

#[test]
fn a_forecast_knows_the_costs_that_the_storm_measured() {
    let (heavy, light) =
        (jvm("shop/heavy", Some(300.0)), Workload { cpu_seconds: 0.2, ..jvm("shop/light", Some(300.0)) });
    let observed =
        storm("observe", 30.0, &[vec![(&heavy, 0, Some(26), 0); 10], vec![(&light, 1, Some(4), 0); 11]].concat());
    let paced = sim::replay(&observed).simulated.unwrap().paced;
    assert!(paced.median_to_ready_seconds < Some(6.0), "the light pods waited as if they were unknown: {paced:?}");
}

#[test]
fn other_work_that_comes_in_bursts_slows_the_forecast_as_much_as_steady_work_does() {
    let safe = jvm("shop/safe", None);
    let last_up = |other: fn(u16) -> f32| {
        let point = |second: u16| Point { at: second.into(), other: other(second), ..Point::default() };
        let series = (1..=60).map(point).collect();
        let observed = Storm { series, ..storm("observe", 60.0, &[(&safe, 0, Some(60), 0); 20]) };
        sim::replay(&observed).simulated.unwrap().paced.last_up_seconds.unwrap()
    };
    let (none, steady, bursts) =
        (last_up(|_| 0.0), last_up(|_| 1.0), last_up(|at| if at % 3 == 0 { 3.0 } else { 0.0 }));
    assert!(bursts == steady && steady > 1.15 * none, "{none} {steady} {bursts}");
}

#[test]
fn a_real_drain_whose_second_wave_was_killed_by_a_hair_gets_a_forecast_that_is_near_the_paced_drain() {
    let observed: Storm = serde_json::from_str(include_str!("observed-drain.json")).unwrap();
    let comparison = sim::replay(&observed);
    let paced = comparison.simulated.expect("no forecast").paced;
    // The same pods were then drained with pacing.
    for (forecast, real) in [(paced.median_to_ready_seconds, 11.8), (paced.longest_to_ready_seconds, 18.0)] {
        assert!((forecast.unwrap() / real - 1.0).abs() < 1.0 / 3.0, "{paced:?}");
    }
}

/// What a node would record of a generated evacuation with no pacing, if it measured each cost wrongly by this factor.
fn observe(scenario: &sim::Scenario, error: f64) -> Storm {
    let run = sim::run(scenario, None, "");
    let pods = run.storm.pods.iter().zip(&run.results);
    let describe = |(pod, result): (&PodTrack, &sim::PodResult)| {
        let containers = &scenario.workloads[result.workload].containers;
        let main = containers.iter().max_by(|a, b| a.cpu_seconds.1.total_cmp(&b.cpu_seconds.1)).unwrap();
        Workload {
            cores: main.cores as f32,
            cpu_seconds: (error * result.work) as f32,
            cpu_request: containers.iter().map(|it| it.cpu_request as f32).sum(),
            cpu_limit: main.cpu_limit.map(|it| it as f32),
            ..jvm(&pod.workload, main.startup.or(main.liveness).as_ref().map(Probe::budget).map(|it| it.as_secs_f32()))
        }
    };
    let workloads = pods.clone().map(describe).collect();
    let other = scenario.loads.iter().map(|load| load.cores as f32).sum();
    Storm {
        mode: "observe".to_owned(),
        cores: (scenario.cores as f64 - scenario.reserved_cores) as f32,
        pods: pods.map(|(pod, result)| PodTrack { probe_kills: result.kills, ..pod.clone() }).collect(),
        series: vec![Point { at: run.storm.seconds, other, ..Point::default() }],
        workloads,
        ..run.storm
    }
}

/// With `--nocapture`, this prints the figures of `docs/benchmarks.md`.
#[test]
fn most_generated_evacuations_get_a_good_forecast_although_their_costs_are_measured_wrongly() {
    let storms = 60;
    let errors = (0..storms).filter_map(|number| {
        let scenario = Recipe { time_scale: 0.3, ..Recipe::new(Family::Evacuation, 9127) }.storm(number).scenario;
        let forecast = sim::replay(&observe(&scenario, [0.85, 1.0, 1.15][number as usize % 3])).simulated?;
        let mut pacer = Pacer::new(Settings::default(), scenario.cores as f64);
        pacer.give(sim::true_weights(&scenario).into_iter().map(Into::into).collect());
        let real = sim::run(&scenario, Some(&mut pacer), "").storm.summary().slowest_up?;
        Some((forecast.paced.longest_to_ready_seconds.unwrap_or(f32::MAX) / real - 1.0).abs())
    });
    let errors: Vec<f32> = errors.collect();
    let good = errors.iter().filter(|error| **error <= 1.0 / 3.0).count();
    println!("{} of {storms} have a forecast, and {good} are within a third for the slowest pod", errors.len());
    assert!(6 * good as u64 >= 5 * storms, "{errors:?}");
}
