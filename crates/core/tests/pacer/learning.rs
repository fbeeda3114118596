//! Which starts teach, and how far a weight is believed.

use std::time::Duration;

use cripace_core::{config::Config, pacer::*};

use crate::{auto::*, node::*};

fn learned(node: &Node) -> (Cost, bool) {
    let weight = node.pacer.weights().pop().unwrap();
    (weight.cost, weight.clean)
}

fn is_near(value: f64, expected: f64) -> bool {
    (value - expected).abs() <= expected / 10.0
}

#[test]
fn a_starved_start_teaches_what_it_wanted_and_not_what_it_got() {
    let mut node = auto(4.0);
    node.launch("web");
    node.usage.insert("web".to_owned(), Usage { cpu: 0.2, waiting: 0.9, grew: true, ..Usage::default() });
    node.wait(20.0);
    node.burn("web", 0.0);
    node.show("web", State::Ready);
    node.wait(3.0);
    let (cost, clean) = learned(&node);
    assert!(clean && is_near(cost.want, 2.0) && is_near(cost.work, 4.0), "{cost:?}");
}

#[test]
fn starts_that_were_killed_in_observe_mode_leave_the_next_storm_paced() {
    let mut node = auto(2.0);
    node.send(Event::Configured(Settings { observe: true, ..Settings::default() }));
    storm(&mut node, "web", 30, 0.07);
    node.usage.values_mut().for_each(|usage| usage.waiting = 0.965);
    node.wait(10.0);
    (0..30).for_each(|number| node.show(&format!("web-{number}"), State::Failed));
    node.wait(3.0);
    assert!(!learned(&node).1);

    let mut next = auto(2.0);
    next.pacer.adopt(node.pacer.learned());
    storm_of(&mut next, "web", 30, 2.0, Some(10), |_| ());
    assert!(started(&next, "web") <= 2);
}

#[test]
fn a_start_that_was_cut_short_can_only_raise_what_was_learned() {
    for (seconds, expected) in [(2.0, 10.0), (30.0, 30.0)] {
        let mut node = auto(2.0);
        node.pacer.adopt([weight("web", 1.0, 10.0)]);
        storm(&mut node, "web", 1, 1.0);
        node.wait(seconds);
        node.show("web-0", State::Failed);
        node.wait(3.0);
        assert!(is_near(learned(&node).0.work, expected), "{:?}", learned(&node));
    }
}

#[test]
fn the_work_after_a_port_has_opened_is_learned_too() {
    let mut node = auto(2.0);
    storm(&mut node, "web", 1, 1.0);
    node.wait(1.0);
    node.tell(facts("web-0", &[ContainerFacts { ready_early: true, ..probed("app", State::Ready) }]));
    node.wait(9.0);
    assert_eq!(node.pacer.weights(), []);
    node.burn("web-0", 0.0);
    node.wait(3.0);
    assert!(learned(&node).1 && is_near(learned(&node).0.work, 10.0), "{:?}", learned(&node));
}

#[test]
fn a_kill_for_work_after_ready_makes_that_work_part_of_the_start() {
    let liveness = Some(Liveness { delay: Duration::from_secs(8), grace: Duration::from_secs(4) });
    let show = |node: &mut Node, uid: &str, state| {
        node.tell(facts(uid, &[ContainerFacts { liveness, ..probed("app", state) }]))
    };
    let mut node = auto(2.0);
    show(&mut node, "web-first", State::Running);
    node.create("web-first", "app");
    for (cpu, seconds, state) in [(1.0, 1.0, State::Ready), (0.0, 1.6, State::Ready), (1.0, 8.0, State::Ready)] {
        node.burn("web-first", cpu);
        node.wait(seconds);
        show(&mut node, "web-first", state);
    }
    assert!(!node.pacer.weights()[0].works_after_ready);
    node.send(Event::ContainerStopped { id: "app".into() });
    node.burn("web-first", 0.0);
    show(&mut node, "web-first", State::Failed);
    node.create("web-first", "app");
    let weight = node.pacer.weights().remove(0);
    assert!(weight.works_after_ready && is_near(weight.cost.work, 9.0), "{weight:?}");
}

#[test]
fn so_does_a_failed_readiness_probe_unless_the_pod_is_idle_or_deleted() {
    let liveness = Some(Liveness { delay: Duration::from_secs(8), grace: Duration::from_secs(4) });
    for (cpu, deleted, is_learned) in [(1.0, false, true), (0.0, false, false), (1.0, true, false)] {
        let show = |node: &mut Node, state, deleted| {
            node.tell(PodFacts {
                deleted,
                ..facts("web-first", &[ContainerFacts { liveness, ..probed("app", state) }])
            })
        };
        let mut node = auto(2.0);
        show(&mut node, State::Running, false);
        node.create("web-first", "app");
        for (cpu, state, deleted) in
            [(1.0, State::Ready, false), (cpu, State::Running, deleted), (cpu, State::Ready, deleted)]
        {
            node.burn("web-first", cpu);
            node.wait(2.0);
            show(&mut node, state, deleted);
        }
        node.burn("web-first", 0.0);
        node.wait(10.0);
        assert_eq!(node.pacer.weights()[0].works_after_ready, is_learned, "{cpu} {deleted}");
    }
}

#[test]
fn a_pod_that_serves_at_once_teaches_the_work_until_it_was_ready() {
    let mut node = auto(2.0);
    storm(&mut node, "web", 1, 1.0);
    node.wait(10.0);
    node.show("web-0", State::Ready);
    node.wait(60.0);
    assert!(learned(&node).1 && is_near(learned(&node).0.work, 10.0), "{:?}", learned(&node));
}

#[test]
fn an_idle_sidecar_is_not_learned_at_its_applications_cost() {
    for are_told_apart in [true, false] {
        let mut node = auto(4.0);
        let show = |node: &mut Node, state| node.tell(facts("web", &[probed("mesh", state), probed("app", state)]));
        show(&mut node, State::Running);
        ["mesh", "app"].into_iter().for_each(|name| _ = node.create("web", name));
        node.burn("web", 2.0);
        let used = |(id, cpu): (&str, f64)| ContainerUsage { pod: "web".into(), id: id.into(), cpu };
        node.weather.containers =
            [("mesh", 0.01), ("app", 1.99)].into_iter().filter(|_| are_told_apart).map(used).collect();
        node.wait(10.0);
        show(&mut node, State::Ready);
        let work = |name: &str| node.pacer.weights().iter().find(|it| &*it.container == name).unwrap().cost.work;
        assert!(work("mesh") < 0.5 && is_near(work("app"), 20.0), "{:?}", node.pacer.weights());
    }
}

#[test]
fn a_given_weight_can_say_that_a_workload_is_light_until_a_start_shows_otherwise() {
    let text = "[[weights]]\nworkload = 'default/web'\ncontainer = 'app'\ncores = 0.05\ncpu_seconds = 0.05";
    let given = || {
        let mut node = auto(2.0);
        node.pacer.give(Config::parse("config.toml".as_ref(), text).unwrap().weights);
        node
    };
    let mut node = given();
    storm(&mut node, "web", 30, 0.0);
    assert_eq!((started(&node, "web"), node.pacer.learned()), (30, vec![]));

    let mut node = given();
    storm(&mut node, "web", 1, 0.5);
    node.wait(1.2);
    node.show("web-0", State::Ready);
    assert!(is_near(learned(&node).0.work, 0.6), "{:?}", learned(&node));
}

#[test]
fn without_the_watch_a_pod_that_does_nothing_teaches_nothing() {
    let mut node = auto(2.0);
    node.send(Event::WatchUp(false));
    node.create("web", "app");
    node.wait(60.0);
    assert_eq!((node.settled.len(), node.pacer.weights()), (1, vec![]));
}

#[test]
fn a_light_weight_lets_a_workload_through_only_if_it_is_clean_and_for_the_same_image() {
    for (clean, image, expected) in [(true, "v1", 30), (false, "v1", 1), (true, "v0", 1)] {
        let mut node = auto(2.0);
        node.pacer.adopt([ContainerWeight { clean, image: image.into(), ..weight("web", 0.05, 0.05) }]);
        storm(&mut node, "web", 30, 2.0);
        assert_eq!(started(&node, "web"), expected);
    }
}

#[test]
fn one_ready_light_pod_lets_its_whole_workload_through() {
    let mut node = auto(2.0);
    storm(&mut node, "web", 30, 0.0);
    node.wait(1.0);
    node.show("web-0", State::Ready);
    node.wait(1.0);
    assert_eq!(started(&node, "web"), 30);
}

#[test]
fn a_workload_that_has_turned_heavy_is_found_out_while_its_first_pod_starts() {
    let mut node = auto(4.0);
    node.pacer.adopt([weight("web", 0.05, 0.05)]);
    storm(&mut node, "web", 1, 3.0);
    node.wait(0.6);
    (1..30).for_each(|number| _ = node.launch(&format!("web-{number}")));
    assert!(started(&node, "web") <= 3);
}

#[test]
fn time_spent_spinning_for_a_later_replica_is_not_learned() {
    let mut node = auto(8.0);
    storm(&mut node, "member", 1, 1.0);
    node.wait(20.0);
    node.launch("member-1");
    node.burn("member-0", 0.0);
    node.wait(2.0);
    ["member-1", "member-0"].into_iter().for_each(|uid| node.show(uid, State::Ready));
    node.wait(3.0);
    assert!(learned(&node).0.work < 1.0, "{:?}", learned(&node));
}

#[test]
fn one_off_pods_learn_from_each_other_by_their_kin() {
    for (template, expected) in [("same", 20), ("other", 1)] {
        let mut node = auto(2.0);
        let show = |node: &mut Node, uid: &str, template: &str, state| {
            node.tell(PodFacts { template: Some(template.into()), ..facts(uid, &[probed("app", state)]) });
        };
        show(&mut node, "first", "same", State::Ready);
        node.create("first", "app");
        node.wait(60.0);
        for uid in (0..20).map(|number| format!("run{number}")) {
            show(&mut node, &uid, template, State::Running);
            node.create(&uid, "app");
        }
        assert_eq!(started(&node, "run"), expected);
    }
}

#[test]
fn the_least_recently_learned_weights_are_dropped_at_the_limit() {
    let mut node = auto(2.0);
    node.pacer.adopt((0..MAX_WEIGHTS + 5).map(|number| weight(&number.to_string(), 1.0, 1.0)));
    let weights = node.pacer.weights();
    assert_eq!((weights.len(), &*weights[0].workload), (MAX_WEIGHTS, "default/5"));
}
