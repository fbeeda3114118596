//! Who holds a slot, and when it is given up.

use std::time::Duration;

use cripace_core::pacer::*;

use crate::node::*;

/// `a` has the only slot, and `b` waits for it.
fn contended() -> Node {
    let mut node = Node::new(slots(1), 4.0);
    node.launch("a");
    node.launch("b");
    assert_eq!(node.started(), ["a"]);
    node
}

#[test]
fn a_lone_pod_on_a_quiet_node_does_not_wait() {
    let mut node = Node::new(Settings::default(), 2.0);
    node.sandbox("a");
    for name in ["proxy", "app", "logs"] {
        node.create("a", name);
    }
    assert_eq!(node.released.len(), 7);
    assert!(node.released.iter().all(|(_, answer, _)| answer.held.is_zero()));
}

#[test]
fn a_slot_is_held_until_the_pod_is_ready_however_quiet_it_is() {
    let mut node = contended();
    node.wait(70.0);
    assert_eq!(node.started(), ["a"]);
    assert_eq!(node.snapshot().limit, Some(Limit::Slots));
    node.show("a", State::Ready);
    assert_eq!(node.started(), ["a", "b"]);
}

#[test]
fn the_readiness_of_an_earlier_container_does_not_count() {
    let mut node = contended();
    node.burn("a", 1.0);
    node.tell(facts("a", &[ContainerFacts { id: Some("old".into()), ..probed("app", State::Ready) }]));
    node.wait(60.0);
    assert_eq!(node.started(), ["a"]);
}

#[test]
fn a_slot_is_freed_at_once_when_its_pod_ends_is_stopped_or_begins_a_pull() {
    for event in [
        Event::Watched(facts("a", &[probed("app", State::Failed)]).into()),
        Event::Watched(facts("a", &[probed("app", State::Succeeded)]).into()),
        Event::Removed { uid: "a".into() },
        Event::SandboxStopped { sandbox: "a".into() },
        Event::PullBegan { uid: "a".into() },
    ] {
        let mut node = contended();
        node.wait(2.0);
        node.send(event.clone());
        assert_eq!(node.started(), ["a", "b"], "{event:?}");
    }
}

#[test]
fn a_pull_between_two_containers_does_not_hide_the_first() {
    let mut node = contended();
    node.burn("a", 1.0);
    node.send(Event::PullBegan { uid: "a".into() });
    node.wait(5.0);
    assert_eq!(node.started(), ["a"], "its first container is still at work");
    node.burn("a", 0.0);
    node.wait(1.5);
    assert_eq!(node.started(), ["a", "b"]);

    node.send(Event::PullEnded { uid: "a".into() });
    node.create("a", "sidecar");
    node.launch("c");
    node.show("b", State::Ready);
    node.tell(facts("a", &[probed("app", State::Running), probed("sidecar", State::Ready)]));
    assert_eq!(node.started(), ["a", "b", "a"], "its first container is not Ready");
    node.tell(facts("a", &[probed("app", State::Ready), probed("sidecar", State::Ready)]));
    assert_eq!(node.started(), ["a", "b", "a", "c"]);
}

#[test]
fn stopping_an_earlier_sandbox_frees_nothing() {
    let mut node = contended();
    node.send(Event::SandboxStopped { sandbox: "older".into() });
    assert_eq!(node.started(), ["a"]);
}

#[test]
fn a_failed_create_frees_the_slot() {
    let mut node = Node::new(slots(1), 4.0);
    node.prompt = false;
    let call = node.launch("a");
    node.launch("b");
    node.send(Event::Closed { call, succeeded: false });
    assert_eq!(node.through(Kind::Create), ["a", "b"]);
}

#[test]
fn a_pod_that_never_becomes_ready_loses_its_slot() {
    let mut node = Node::new(Settings { slot_timeout: Duration::from_secs(20), ..slots(1) }, 4.0);
    node.launch("a");
    node.launch("b");
    node.wait(21.0);
    assert_eq!(node.times(Kind::Start), [0.0, 20.0]);
    assert_eq!(node.settled, [("a".to_owned(), Outcome::Expired)]);
}

#[test]
fn without_a_probe_or_without_the_watch_a_pod_is_up_when_its_cpu_use_settles() {
    for watch in [true, false] {
        let mut node = contended();
        node.tell(facts(
            "a",
            &[ContainerFacts { probed: !watch, ..probed("app", State::Ready) }].map(|mut it| {
                it.state = if watch { State::Ready } else { State::Running };
                it
            }),
        ));
        node.send(Event::WatchUp(watch));
        node.burn("a", 1.5);
        node.wait(70.0);
        assert_eq!(node.started(), ["a"]);
        node.burn("a", 0.05);
        node.wait(1.6);
        assert_eq!(node.started(), ["a", "b"]);
    }
}

#[test]
fn a_pod_that_is_starved_or_waits_for_the_disk_has_not_settled() {
    for (waiting, on_disk) in [(0.99, false), (0.0, true)] {
        let mut node = contended();
        node.send(Event::WatchUp(false));
        node.usage.insert("a".to_owned(), Usage { cpu: 0.01, waiting, on_disk, grew: true, ..Usage::default() });
        node.wait(30.0);
        assert_eq!(node.started(), ["a"]);
    }
}

#[test]
fn with_neither_watch_nor_cgroup_pods_still_start() {
    let mut node = contended();
    node.measurable = false;
    node.send(Event::WatchUp(false));
    node.wait(11.0);
    assert_eq!(node.times(Kind::Start), [0.0, 10.0]);
}

#[test]
fn a_pods_init_container_sidecar_and_app_share_one_slot() {
    let mut node = Node::new(slots(1), 4.0);
    let show = |node: &mut Node, init, sidecar, app| {
        let init = ContainerFacts { role: Role::Init, probed: false, ..probed("init", init) };
        node.tell(facts("a", &[init, probed("sidecar", sidecar), probed("app", app)]));
        node.wait(2.0);
    };
    show(&mut node, State::Absent, State::Absent, State::Absent);
    node.create("a", "init");
    node.launch("b");
    show(&mut node, State::Running, State::Absent, State::Absent);
    show(&mut node, State::Succeeded, State::Absent, State::Absent);
    node.create("a", "sidecar");
    show(&mut node, State::Succeeded, State::Ready, State::Absent);
    node.create("a", "app");
    show(&mut node, State::Succeeded, State::Ready, State::Running);
    assert_eq!(node.started(), ["a", "a", "a"]);
    show(&mut node, State::Succeeded, State::Ready, State::Ready);
    assert_eq!(node.started(), ["a", "a", "a", "b"]);
}

#[test]
fn a_container_that_never_comes_does_not_keep_the_slot() {
    let mut node = contended();
    node.tell(facts("a", &[probed("app", State::Ready), probed("lacks-a-secret", State::Absent)]));
    node.wait(6.0);
    assert_eq!(node.started(), ["a", "b"]);
}

#[test]
fn a_restart_goes_to_the_back_of_the_queue() {
    let mut node = contended();
    node.create("a", "app");
    assert_eq!(node.started(), ["a", "b"]);
    node.show("b", State::Ready);
    assert_eq!(node.started(), ["a", "b", "a"]);
}

#[test]
fn a_restart_waits_behind_other_workloads_later_replicas_and_their_sandboxes() {
    let mut node = contended();
    (0..3).for_each(|number| _ = node.launch(&format!("web-{number}")));
    node.create("a", "app");
    node.let_all_through();
    assert_eq!(node.started(), ["a", "b", "web-0", "web-1", "web-2", "a"]);
}

#[test]
fn a_sidecars_restart_does_not_end_its_pods_start() {
    let mut node = contended();
    node.burn("a", 1.0);
    node.create("a", "sidecar");
    node.tell(facts("a", &[probed("app", State::Running), probed("sidecar", State::Failed)]));
    node.wait(2.0);
    node.create("a", "sidecar");
    node.wait(2.0);
    assert_eq!((node.started(), node.settled.len()), (vec!["a"; 3], 0));
}

#[test]
fn a_pod_that_completes_takes_a_slot_and_waits_for_it_at_its_sandbox() {
    let mut node = Node::new(slots(1), 4.0);
    node.launch("a");
    node.call(PodSpec { job: true, ..pod("job") }, Step::Sandbox);
    node.sandbox("later");
    node.wait(50.0);
    assert_eq!(node.through(Kind::Sandbox), [""; 0], "nobody is prepared ahead of it");
    node.show("a", State::Ready);
    node.burn("job", 1.0);
    node.call(PodSpec { job: true, ..pod("job") }, Step::Create(container("job", "app")));
    node.launch("b");
    node.wait(50.0);
    assert_eq!(node.started(), ["a", "job"]);
}

#[test]
fn the_backlog_waits_before_its_sandboxes() {
    let mut node = contended();
    for number in 0..50 {
        node.sandbox(&format!("web-{number}"));
    }
    assert_eq!(node.through(Kind::Sandbox), ["web-0"]);
}

#[test]
fn pods_stuck_after_their_sandboxes_hold_back_their_own_workload_and_no_other() {
    let mut node = Node::new(slots(1), 4.0);
    for number in 0..100 {
        node.sandbox(&format!("cold-{number}"));
    }
    node.wait(60.0);
    assert_eq!(node.through(Kind::Sandbox).len(), 4);
    node.sandbox("web");
    assert_eq!(node.through(Kind::Sandbox).last(), Some(&"web"));
}
