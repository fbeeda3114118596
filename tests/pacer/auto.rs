//! `max_starting = "auto"`: weights, how they are learned, and what they admit.

use std::time::Duration;

use cripace::unstable::pacer::*;

use crate::node::*;

fn auto(cores: f64) -> Node {
    Node::new(Settings { max_starting: None, ..slots(1) }, cores)
}

fn profile(workload: &str, weight: f64, work: f64) -> Profile {
    let cost = Cost { weight, work, idle: 0.0 };
    Profile { workload: format!("default/{workload}").into(), container: "app".into(), image: "v1".into(), cost }
}

/// `count` pods of `workload` ask to start, and would each use `cpu` cores.
fn storm(node: &mut Node, workload: &str, count: usize, cpu: f64, spec: impl Fn(&str) -> ContainerSpec) {
    for uid in (0..count).map(|number| format!("{workload}-{number}")) {
        node.burn(&uid, cpu);
        node.show(&uid, State::Running);
        node.call(pod(&uid), Step::Create(spec(&uid)));
    }
    node.wait(0.1);
}

fn app(uid: &str) -> ContainerSpec {
    container(uid, "app")
}

fn new_image(uid: &str) -> ContainerSpec {
    ContainerSpec { image: "v2".into(), ..app(uid) }
}

#[test]
fn an_unknown_workload_is_heavy_until_its_pods_show_otherwise() {
    let mut node = auto(24.0);
    storm(&mut node, "web", 100, 0.5, app);
    assert_eq!(node.started().len(), 10);
    node.wait(20.0);
    assert!((40..=62).contains(&node.started().len()), "{}", node.started().len());
}

#[test]
fn a_cpu_limit_caps_the_weight() {
    let mut node = auto(8.0);
    storm(&mut node, "web", 100, 0.5, |uid| ContainerSpec { cpu_limit: Some(0.5), ..app(uid) });
    assert_eq!(node.started().len(), 21, "8 cores admit up to a weight of 10.1");
}

#[test]
fn starts_fill_what_other_work_leaves_and_keep_a_quarter_of_the_cores() {
    for (others, expected) in [(0.0, 20), (8.4, 10), (13.4, 5), (16.0, 4)] {
        let mut node = auto(16.0);
        node.pacer.adopt([profile("web", 1.0, 30.0)]);
        node.weather.busy = Some(others);
        node.wait(20.0);
        storm(&mut node, "web", 100, 0.0, app);
        assert!(node.started().len().abs_diff(expected) <= 1, "{others}: {}", node.started().len());
    }
}

#[test]
fn one_ready_light_pod_lets_its_whole_workload_through() {
    let mut node = auto(2.0);
    storm(&mut node, "web", 30, 0.0, app);
    node.wait(8.0);
    assert_eq!(node.started().len(), 2, "quiet pods that are not Ready may not have begun");
    node.show("web-0", State::Ready);
    assert_eq!(node.started().len(), 30);
}

#[test]
fn a_pod_that_has_done_its_work_and_awaits_its_probe_weighs_nothing() {
    let mut node = auto(2.0);
    storm(&mut node, "web", 4, 1.8, app);
    node.wait(3.0);
    assert_eq!(node.started().len(), 2);
    node.burn("web-0", 0.0);
    node.wait(0.7);
    assert_eq!(node.started().len(), 3);
}

#[test]
fn the_work_that_is_learned_ends_where_the_pod_could_serve() {
    for (pause, expected) in [(0.0, 9.3), (2.0, 10.0)] {
        let mut node = auto(2.0);
        storm(&mut node, "web", 1, 1.0, app);
        node.wait(10.0);
        node.burn("web-0", 0.0);
        node.wait(pause);
        node.show("web-0", State::Ready);
        let work = node.pacer.profiles()[0].cost.work;
        assert!((work - expected).abs() < 0.05, "{work}");
    }
}

#[test]
fn warming_up_after_ready_still_counts() {
    let mut node = auto(2.0);
    node.pacer.adopt([profile("web", 1.8, 30.0)]);
    storm(&mut node, "web", 4, 1.8, app);
    node.wait(3.0);
    node.show("web-0", State::Ready);
    node.wait(3.0);
    assert_eq!(node.started().len(), 2);
}

#[test]
fn idle_holders_make_way_for_another_workload_first_and_later_for_their_own() {
    let mut node = auto(2.0);
    storm(&mut node, "client", 10, 0.0, app);
    node.launch("database");
    node.wait(4.0);
    assert_eq!(node.started(), ["client-0", "client-1", "database"]);
    node.wait(13.0);
    assert_eq!(node.started().len(), 5);
}

#[test]
fn only_the_first_replicas_of_a_workload_that_never_comes_up_keep_others_waiting() {
    let mut node = auto(2.0);
    storm(&mut node, "stuck", 4, 0.0, app);
    while node.started().len() < 4 {
        node.wait(0.1);
    }
    node.launch("web");
    node.wait(0.5);
    assert_eq!(node.started().last(), Some(&"web"));
}

#[test]
fn a_tight_probe_admits_fewer_and_an_impossible_one_holds_nobody_back() {
    for (budget, expected) in [(60, 11), (12, 8), (5, 11)] {
        let mut node = auto(8.0);
        node.pacer.adopt([profile("web", 1.0, 10.0)]);
        for uid in (0..20).map(|number| format!("web-{number}")) {
            let budget = Some(Duration::from_secs(budget));
            node.tell(facts(&uid, &[ContainerFacts { budget, ..probed("app", State::Running) }]));
            node.create(&uid, "app");
        }
        assert_eq!(node.started().len(), expected, "{budget}");
    }
}

#[test]
fn without_the_watch_every_pod_is_taken_to_have_a_tight_probe() {
    for (watch, expected) in [(true, 2), (false, 1)] {
        let mut node = auto(2.0);
        node.send(Event::WatchUp(watch));
        storm(&mut node, "web", 5, 1.8, app);
        node.wait(6.0);
        assert_eq!(node.started().len(), expected);
    }
}

#[test]
fn light_pods_pass_heavy_ones_that_wait_for_room() {
    let mut node = auto(2.0);
    node.pacer.adopt([profile("light", 0.05, 0.05)]);
    storm(&mut node, "heavy", 10, 1.0, app);
    storm(&mut node, "light", 10, 0.0, app);
    assert_eq!(node.started().len(), 12);
}

#[test]
fn light_pods_wait_while_a_starting_pod_is_near_its_probes_limit() {
    let mut node = auto(2.0);
    node.pacer.adopt([profile("light", 0.05, 0.05), profile("heavy", 2.0, 10.0)]);
    let budget = Some(Duration::from_secs(10));
    node.tell(facts("heavy", &[ContainerFacts { budget, ..probed("app", State::Running) }]));
    node.create("heavy", "app");
    node.burn("heavy", 1.0);
    node.weather.busy = Some(1.0);
    node.wait(3.0);
    storm(&mut node, "light", 5, 0.0, app);
    assert_eq!(node.started().len(), 1);
    node.weather.busy = Some(0.2);
    node.wait(2.0);
    assert_eq!(node.started().len(), 6);
}

#[test]
fn a_new_image_is_heavy_until_a_pod_behaves_as_the_old_one_did() {
    for (cpu, expected) in [(0.0, 30), (1.8, 2)] {
        let mut node = auto(2.0);
        node.pacer.adopt([profile("web", 0.05, 0.05)]);
        storm(&mut node, "web", 30, cpu, new_image);
        assert_eq!(node.started().len(), 2);
        node.wait(2.0);
        assert_eq!(node.started().len(), expected);
    }
}

#[test]
fn a_workload_that_has_turned_heavy_is_corrected_while_its_first_pod_starts() {
    let mut node = auto(4.0);
    node.pacer.adopt([profile("web", 0.05, 0.05)]);
    storm(&mut node, "web", 1, 3.0, app);
    node.wait(0.6);
    assert!(node.pacer.profiles()[0].cost.weight > 1.0);
}

#[test]
fn a_heavy_container_after_a_light_one_asks_for_room_again() {
    let mut node = auto(2.0);
    node.pacer.adopt([Profile { container: "mesh".into(), ..profile("web", 0.05, 0.05) }]);
    for name in ["mesh", "app"] {
        (0..10).for_each(|number| _ = node.create(&format!("web-{number}"), name));
    }
    assert!((11..=12).contains(&node.started().len()), "{:?}", node.started());
}

#[test]
fn pods_on_a_full_disk_weigh_what_they_take_of_it_and_leave_the_rate_alone() {
    let mut node = auto(16.0);
    node.pacer.adopt([profile("index", 1.0, 0.1)]);
    node.weather.disk_stall = Some(0.9);
    storm(&mut node, "index", 2, 0.0, app);
    node.usage.values_mut().for_each(|usage| usage.on_disk = true);
    node.wait(5.0);
    storm(&mut node, "next", 1, 0.0, app);
    let state = node.snapshot();
    assert_eq!((node.started().len(), state.rate), (2, state.ceiling));
}

#[test]
fn a_batch_job_that_never_goes_quiet_stops_holding_its_slot() {
    let mut node = auto(2.0);
    node.tell(facts("job", &[ContainerFacts { probed: false, ..probed("app", State::Ready) }]));
    node.burn("job", 2.0);
    node.create("job", "app");
    node.wait(31.0);
    assert_eq!(node.settled, [("job".to_owned(), Outcome::Expired)]);
}

#[test]
fn the_least_recently_learned_weights_are_dropped_at_the_limit() {
    let mut node = auto(2.0);
    node.pacer.adopt((0..MAX_PROFILES + 5).map(|number| profile(&number.to_string(), 1.0, 1.0)));
    let profiles = node.pacer.profiles();
    assert_eq!((profiles.len(), &*profiles[0].workload), (MAX_PROFILES, "default/5"));
}
