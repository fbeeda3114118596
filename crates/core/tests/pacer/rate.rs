//! The token bucket, pressure, and the cap on calls in flight.

use std::time::Duration;

use cripace_core::pacer::*;
use strum::VariantArray;

use crate::node::*;

fn rated(rate: f64, adaptive: bool) -> Node {
    let mut node = Node::new(Settings { rate: Some(rate), burst: Some(1), adaptive, ..slots(10_000) }, 4.0);
    node.timeout = Duration::from_secs(86_400);
    node
}

fn backlog(node: &mut Node, pods: usize) {
    for number in 0..pods {
        node.launch(&format!("web-{number}"));
    }
}

/// Starts in the next ten seconds, after `settling`.
fn pace(node: &mut Node, settling: f64) -> usize {
    node.wait(settling);
    let before = node.started().len();
    node.wait(10.0);
    node.started().len() - before
}

fn storms(calm: &Sample) -> [Sample; 3] {
    [
        Sample { busy: Some(4.0), cpu_stall: Some(0.9), ..calm.clone() },
        Sample { disk_stall: Some(0.8), ..calm.clone() },
        Sample { memory_stall: Some(0.3), ..calm.clone() },
    ]
}

#[test]
fn at_one_a_second_sandboxes_and_starts_are_each_a_second_apart() {
    let mut node = rated(1.0, true);
    backlog(&mut node, 10);
    (0..10).for_each(|number| _ = node.sandbox(&format!("new-{number}")));
    node.wait(12.0);
    for times in [node.times(Kind::Start), node.times(Kind::Sandbox)] {
        assert_eq!(times.len(), 10);
        assert!(times.windows(2).all(|pair| (pair[1] - pair[0] - 1.0).abs() < 0.001), "{times:?}");
    }
    let mut starts = node.released.iter().filter(|(_, answer, _)| answer.kind == Kind::Start);
    assert!(starts.all(|(_, answer, _)| answer.held <= Duration::from_millis(101)), "the wait belongs at the create");
}

#[test]
fn a_burst_goes_together_and_no_more() {
    let mut node = Node::new(Settings { rate: Some(0.5), burst: Some(3), ..slots(100) }, 4.0);
    node.wait(100.0);
    backlog(&mut node, 10);
    assert_eq!(node.started().len(), 3);
}

#[test]
fn each_pressure_lowers_the_rate_to_a_floor_and_it_recovers_gradually() {
    for (storm, signal) in storms(&rated(4.0, true).weather).into_iter().zip(Signal::VARIANTS) {
        let mut node = rated(4.0, true);
        backlog(&mut node, 200);
        assert!((39..=41).contains(&pace(&mut node, 0.0)));
        let calm = std::mem::replace(&mut node.weather, storm.clone());
        assert!((2..=3).contains(&pace(&mut node, 5.0)), "{storm:?}");
        assert_eq!(node.slowed, [*signal]);
        node.weather = calm;
        assert!((10..30).contains(&pace(&mut node, 0.0)), "{storm:?}");
        assert!((39..=41).contains(&pace(&mut node, 3.0)), "{storm:?}");
    }
}

#[test]
fn a_fixed_rate_ignores_pressure() {
    for storm in storms(&rated(4.0, false).weather) {
        let mut node = rated(4.0, false);
        backlog(&mut node, 100);
        node.weather = storm;
        assert!((39..=41).contains(&pace(&mut node, 5.0)));
    }
}

#[test]
fn cpu_stalls_on_idle_cpus_are_only_throttling() {
    let mut node = rated(4.0, true);
    backlog(&mut node, 100);
    node.weather = Sample { busy: Some(1.5), cpu_stall: Some(1.0), ..node.weather };
    assert!((39..=41).contains(&pace(&mut node, 5.0)));
}

#[test]
fn the_rate_does_not_creep_up_while_nothing_waits_and_a_past_storm_costs_nothing() {
    let mut node = rated(4.0, true);
    node.weather.disk_stall = Some(1.0);
    node.wait(10.0);
    node.weather.disk_stall = Some(0.0);
    node.wait(4.0);
    assert_eq!(node.snapshot().rate, 0.25);
    node.wait(4.0);
    assert_eq!(node.snapshot().rate, 4.0);
}

#[test]
fn the_rate_finds_the_level_that_a_disk_can_bear_and_stays_there() {
    let mut node = rated(8.0, true);
    backlog(&mut node, 400);
    let rates: Vec<f64> = (0..300)
        .map(|_| {
            node.weather.disk_stall = Some((node.snapshot().rate / 8.0).min(1.0));
            node.wait(0.2);
            node.snapshot().rate
        })
        .collect();
    let late = &rates[150..];
    assert!(late.iter().all(|rate| (1.9..2.9).contains(rate) && (rate - late[0]).abs() < 0.1), "{late:?}");
}

#[test]
fn a_slow_runtime_lowers_the_rate_but_one_hung_call_does_not() {
    let mut node = rated(4.0, true);
    node.sandbox("quick");
    node.wait(1.0);
    node.prompt = false;
    node.sandbox("hung");
    node.wait(10.0);
    assert_eq!(node.snapshot().rate, 4.0);
    (0..4).for_each(|number| _ = node.sandbox(&format!("slow-{number}")));
    node.wait(10.0);
    assert_eq!(node.snapshot().rate, 0.25);
}

#[test]
fn calls_in_flight_are_capped_and_hung_ones_stop_counting() {
    let mut node = Node::new(Settings { max_in_flight: Some(2), adaptive: false, ..slots(100) }, 4.0);
    node.prompt = false;
    let calls: Vec<CallId> = (0..10).map(|number| node.sandbox(&format!("web-{number}"))).collect();
    node.wait(5.0);
    assert_eq!((node.released.len(), node.snapshot().limit), (2, Some(Limit::InFlight)));
    node.finish(calls[0]);
    assert_eq!(node.released.len(), 3);
    node.wait(31.0);
    assert_eq!(node.released.len(), 5);
}

#[test]
fn a_created_container_keeps_its_place_in_flight_for_its_start() {
    let mut node = Node::new(Settings { max_in_flight: Some(1), ..slots(100) }, 4.0);
    node.prompt = false;
    let create = node.launch("a");
    node.sandbox("b");
    node.finish(create);
    assert_eq!((node.started(), node.through(Kind::Sandbox)), (vec!["a"], vec![]));
}
