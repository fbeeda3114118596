//! Pausing, and observe mode.

use std::time::Duration;

use cripace_core::pacer::*;

use crate::node::*;

/// One pod has the only slot, and `count` wait for it.
fn backlog(count: usize) -> Node {
    let mut node = Node::new(slots(1), 4.0);
    (0..=count).for_each(|number| _ = node.launch(&format!("web-{number}")));
    assert_eq!(node.started(), ["web-0"]);
    node
}

#[test]
fn a_pause_and_observe_mode_let_the_backlog_out_in_order_at_two_a_second() {
    let observe = Event::Configured(Settings { observe: true, ..slots(1) });
    for (event, reason) in [(Event::Paused(true), Release::Paused), (observe, Release::Observed)] {
        let mut node = backlog(4);
        node.send(event);
        node.wait(5.0);
        assert_eq!(node.started(), ["web-0", "web-1", "web-2", "web-3", "web-4"]);
        assert_eq!(node.times(Kind::Start), [0.0, 0.0, 0.5, 1.0, 1.5]);
        assert_eq!(node.released.last().unwrap().2, reason);
    }
}

#[test]
fn a_long_backlog_is_out_within_a_minute_and_none_of_it_is_refused() {
    let mut node = backlog(250);
    node.wait(60.0);
    node.send(Event::Paused(true));
    node.wait(10.0);
    assert!((40..45).contains(&node.started().len()));
    node.wait(50.0);
    assert_eq!((node.started().len(), node.refusals()), (251, vec![]));
}

#[test]
fn a_new_pod_passes_the_backlog_while_paused() {
    let mut node = backlog(4);
    node.send(Event::Paused(true));
    node.launch("new");
    assert_eq!(node.started(), ["web-0", "web-1", "new"]);
}

#[test]
fn resuming_holds_what_is_left_of_the_backlog() {
    let mut node = backlog(4);
    node.send(Event::Paused(true));
    node.wait(0.7);
    node.send(Event::Paused(false));
    node.launch("new");
    node.wait(20.0);
    assert_eq!(node.started(), ["web-0", "web-1", "web-2"]);
}

#[test]
fn a_reload_during_a_pause_neither_ends_it_nor_hurries_it() {
    let mut node = backlog(3);
    node.send(Event::Paused(true));
    node.send(Event::Configured(Settings { slot_timeout: Duration::from_secs(99), ..slots(1) }));
    node.wait(5.0);
    assert_eq!(node.times(Kind::Start), [0.0, 0.0, 0.5, 1.0]);
}

#[test]
fn a_pause_and_observe_mode_refuse_nothing_and_hold_up_no_deletion_or_stop() {
    let deletion = Event::Watched(PodFacts { deleted: true, ..facts("web-9", &[]) }.into());
    for lift in [Event::Paused(true), Event::Configured(Settings { observe: true, ..slots(1) })] {
        for event in [deletion.clone(), Event::Draining] {
            let mut node = backlog(9);
            node.send(lift.clone());
            node.send(event);
            node.sandbox("new");
            assert!(node.started().contains(&"web-9") && node.through(Kind::Sandbox) == ["new"]);
            assert_eq!(node.refusals(), []);
        }
    }
}

#[test]
fn observe_mode_says_which_limit_would_have_held_a_call() {
    let limits = |settings: Settings, prompt: bool| {
        let mut node = Node::new(Settings { observe: true, ..settings }, 4.0);
        node.prompt = prompt;
        ["a", "b", "kube-system/c"].into_iter().for_each(|uid| _ = node.launch(uid));
        let creates = node.released.iter().filter(|(_, answer, _)| answer.kind == Kind::Create);
        creates.map(|(_, answer, _)| answer.limit).collect::<Vec<_>>()
    };
    assert_eq!(limits(slots(9), true), [None; 3]);
    assert_eq!(limits(slots(1), true), [None, Some(Limit::Slots), None]);
    assert_eq!(limits(Settings { rate: Some(0.1), ..slots(9) }, true), [None, Some(Limit::Tokens), None]);
    assert_eq!(limits(Settings { max_in_flight: Some(1), ..slots(9) }, false), [None, Some(Limit::InFlight), None]);
}
