//! Deferring compilers: whose are, that each deferral ends, and what such a start weighs.

use cripace_core::pacer::*;

use crate::node::*;

fn on() -> Settings {
    Settings { defer_compiler: true, ..Settings::default() }
}

/// A start on four cores, beside other work that uses so many of them.
fn starting(settings: Settings, other_work: f64, change: fn(&mut PodFacts)) -> Node {
    let (mut node, mut facts) = (Node::new(settings, 4.0), facts("a", &[probed("app", State::Running)]));
    node.weather.busy = Some(other_work);
    change(&mut facts);
    node.tell(facts);
    node.create("a", "app");
    node.burn("a", 2.0);
    node.wait(5.0);
    node
}

#[test]
fn only_a_start_that_a_probe_awaits_on_a_full_node_is_deferred() {
    let is_deferred = |settings, other_work, change| !starting(settings, other_work, change).deferred.is_empty();
    assert!(is_deferred(on(), 2.0, |_| ()));
    assert!(!is_deferred(on(), 1.0, |_| ()));
    assert!(!is_deferred(Settings::default(), 2.0, |_| ()));
    assert!(!is_deferred(Settings { observe: true, ..on() }, 2.0, |_| ()));
    assert!(!is_deferred(on(), 2.0, |pod| pod.annotations.defer_compiler = Some(false)));
    assert!(!is_deferred(on(), 2.0, |pod| pod.is_task = true));
    assert!(!is_deferred(on(), 2.0, |pod| pod.containers[0].probed = false), "it gets requests from its start");
}

#[test]
fn a_deferral_outlasts_a_lull_and_ends_with_the_start_the_slot_the_setting_or_the_daemon() {
    let ends: [fn(&mut Node); 7] = [
        |node| node.show("a", State::Ready),
        |node| node.show("a", State::Failed),
        |node| node.send(Event::SandboxStopped { sandbox: "a".into() }),
        |node| node.wait(Settings::default().slot_timeout.as_secs_f64()),
        |node| node.send(Event::Configured(Settings::default())),
        |node| node.send(Event::Configured(Settings { observe: true, ..on() })),
        |node| node.send(Event::Draining),
    ];
    for (case, end) in ends.into_iter().enumerate() {
        let mut node = starting(on(), 2.0, |_| ());
        node.send(Event::SandboxMade { uid: "a".into(), sandbox: "a".into() });
        node.weather.busy = Some(0.0);
        node.wait(5.0);
        assert!(!node.deferred.is_empty());
        node.weather.busy = Some(2.0);
        end(&mut node);
        node.wait(5.0);
        assert!(node.deferred.is_empty(), "case {case}");
    }
}

/// A JVM's main thread needs 10 core-seconds, and gets this `share` of a core. Its compiler is always busy. Returns the
/// cores that the start takes from others, and the weight that it teaches.
fn jvm(share: f64, is_deferred: bool) -> (f64, Cost) {
    let mut node = Node::new(Settings { defer_compiler: is_deferred, ..Settings::default() }, 4.0);
    node.weather.busy = Some(4.0);
    node.launch("a");
    let usage = Usage { cpu: 2.0 * share, waiting: 1.0 - share, grew: true, ..Usage::default() };
    let deferred = Usage { cpu: share + 0.02, deferred: Deferred { cpu: 0.02, runnable: 1.0 }, ..usage };
    node.usage.insert("a".to_owned(), if is_deferred { deferred } else { usage });
    node.wait(10.0 / share);
    let taken = node.snapshot().weight;
    node.show("a", State::Ready);
    (taken, node.pacer.weights()[0].cost)
}

#[test]
fn a_deferred_start_leaves_room_for_others_and_teaches_the_weight_of_an_ordinary_one() {
    for (share, is_deferred, cores) in [(1.0, false, 2.0), (0.5, false, 2.0), (1.0, true, 1.0), (0.5, true, 1.0)] {
        let (taken, Cost { want, work, .. }) = jvm(share, is_deferred);
        let is_right = (taken - cores).abs() < 0.05 && (want - 2.0).abs() < 0.05 && (work - 20.0).abs() < 0.5;
        assert!(is_right, "at {share}, {is_deferred}: it takes {taken}, and teaches {want} cores and {work} s");
    }
}
