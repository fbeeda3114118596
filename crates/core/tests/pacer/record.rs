//! What the record says of pods that wait, and the events that they are owed.

use std::time::Duration;

use cripace_core::{
    pacer::*,
    record::{Milestone, Notice, Record},
};

use crate::node::*;

pub fn recorded(settings: Settings, cores: f64) -> Node {
    let mut node = Node::new(settings, cores);
    node.record = Some(Record::default());
    node
}

fn phrases(node: &mut Node, uid: &str) -> Vec<String> {
    node.look()
        .history(uid)
        .unwrap()
        .describe_timeline()
        .map(|(at, _, text)| format!("{} {text}", at.as_secs()))
        .collect()
}

fn notices(node: &mut Node) -> Vec<Notice> {
    let (now, record) = (node.now, node.look());
    std::iter::from_fn(|| record.next_notice(now)).collect()
}

#[test]
fn a_wait_lasts_through_a_refusal_and_is_counted_once() {
    let mut node = recorded(slots(1), 4.0);
    ["a", "b"].into_iter().for_each(|uid| _ = node.launch(uid));
    node.wait(100.0);
    assert_eq!(node.refusals().len(), 1);
    assert_eq!(node.look().history("b").unwrap().position.unwrap().place, 1);
    node.create("b", "app");
    node.wait(5.0);
    node.show("a", State::Ready);
    node.wait(3.0);
    node.show("b", State::Ready);
    let waited = "0 waited 1m45s before creating a container, for other pods to finish starting (limit: slots); \
                  handed back to the kubelet once, which costs no restart";
    assert_eq!(phrases(&mut node, "b"), [waited, "105 got a slot", "105 container app started", "108 became Ready"]);
    let news = node.look().take_milestones();
    let waits = news
        .iter()
        .filter_map(|it| if let Milestone::Admitted { waited } = it { Some(waited.as_secs()) } else { None });
    assert_eq!(waits.collect::<Vec<_>>(), [0, 105]);
    assert!(news.contains(&Milestone::Up { took: Duration::from_secs(3) }));
}

#[test]
fn a_wait_is_split_among_the_limits_that_caused_it() {
    let mut node = recorded(Settings { rate: Some(1.0 / 30.0), burst: Some(1), ..slots(1) }, 4.0);
    ["a", "b"].into_iter().for_each(|uid| _ = node.launch(uid));
    node.wait(10.0);
    node.show("a", State::Ready);
    node.wait(25.0);
    let expected = "0 waited 30s before creating a container, 20s for the rate of starts to allow it (limit: tokens) \
                    and 10s for other pods to finish starting (limit: slots)";
    assert_eq!(phrases(&mut node, "b")[0], expected);
}

#[test]
fn a_pod_is_told_after_five_seconds_then_ever_less_often_and_last_of_its_release() {
    let mut node = recorded(slots(1), 4.0);
    node.timeout = Duration::from_secs(3600);
    ["a", "b"].into_iter().for_each(|uid| _ = node.launch(uid));
    let mut told = Vec::new();
    for _ in 0..250 {
        node.wait(1.0);
        told.extend(
            notices(&mut node).into_iter().map(|it| (node.now.as_secs(), it.reason, it.first.as_secs(), it.count)),
        );
    }
    let queued = |at, count| (at, "StartQueued", 5, count);
    assert_eq!(told, [queued(5, 1), queued(20, 2), queued(50, 3), queued(110, 4), queued(230, 5)]);
    node.show("a", State::Ready);
    let [release] = notices(&mut node).try_into().unwrap();
    let message = "cripace let this pod start after 4m10s, spent mostly waiting for other pods to finish starting (limit: slots).";
    assert_eq!((&*release.pod.uid, release.reason, &*release.message), ("b", "StartReleased", message));
}

#[test]
fn an_event_whose_place_is_out_of_date_is_renewed_within_fifteen_seconds() {
    let mut node = recorded(slots(1), 4.0);
    node.timeout = Duration::from_secs(3600);
    ["a", "b", "c"].into_iter().for_each(|uid| _ = node.launch(uid));
    let told = |node: &mut Node, seconds: usize| {
        let second = |_| {
            node.wait(1.0);
            notices(node)
        };
        (0..seconds).flat_map(second).filter(|it| &*it.pod.uid == "c").last().unwrap().message
    };
    assert!(told(&mut node, 115).contains("number 2 of 2"));
    node.show("a", State::Ready);
    assert!(told(&mut node, 15).contains("number 1 of 1"));
}

#[test]
fn a_short_wait_and_a_deleted_pod_get_no_event() {
    let mut node = recorded(slots(1), 4.0);
    ["a", "b", "c"].into_iter().for_each(|uid| _ = node.launch(uid));
    node.wait(4.0);
    node.show("a", State::Ready);
    node.wait(4.0);
    node.tell(PodFacts { deleted: true, ..facts("c", &[]) });
    assert_eq!(notices(&mut node), []);
}

#[test]
fn places_follow_priority_and_the_estimate_is_within_half_of_the_truth() {
    let mut node = recorded(slots(4), 16.0);
    node.timeout = Duration::from_secs(3600);
    (0..40).for_each(|number| _ = node.launch(&format!("web-{number}")));
    node.tell(PodFacts { priority: 1, ..facts("web-39", &[probed("app", State::Running)]) });
    let mut position = None;
    // Each pod takes from 15 to 24 s.
    while !node.started().contains(&"web-38") {
        node.wait(1.0);
        for pod in node.snapshot().pods.iter().filter(|pod| pod.stage == Stage::Starting) {
            if pod.age.as_secs() >= 15 + pod.spec.name[4..].parse::<u64>().unwrap() * 7 % 10 {
                node.show(&pod.spec.uid, State::Ready);
            }
        }
        match node.now.as_secs() {
            5 => assert_eq!(node.look().history("web-39").unwrap().position.map(|it| (it.place, it.of)), Some((1, 36))),
            30 => position = node.look().history("web-38").unwrap().position,
            _ => {}
        }
    }
    let ratio = position.unwrap().estimate.unwrap().as_secs_f64() / (node.now.as_secs_f64() - 30.0);
    assert!((0.67..1.5).contains(&ratio), "{ratio}");
}

#[test]
fn a_wait_for_tokens_is_estimated_from_the_rate() {
    let mut node = recorded(Settings { rate: Some(0.1), burst: Some(1), adaptive: false, ..slots(100) }, 4.0);
    (0..5).for_each(|number| _ = node.launch(&format!("web-{number}")));
    node.wait(6.0);
    let message = notices(&mut node).into_iter().find(|it| &*it.pod.uid == "web-4").unwrap().message;
    let expected = "cripace is pacing pod starts on this node. This pod is number 4 of 4 in the queue, and has waited 6s \
                    for the rate of starts to allow it (limit: tokens). Rough estimate: 35s more.";
    assert_eq!(message, expected);
}

#[test]
fn expiries_are_told_apart() {
    let mut node = recorded(Settings { slot_timeout: Duration::from_secs(90), max_starting: None, ..slots(1) }, 64.0);
    ["never", "kube-system/dns", "job"].into_iter().for_each(|uid| _ = node.launch(uid));
    node.tell(PodFacts {
        is_task: true,
        ..facts("job", &[ContainerFacts { probed: false, ..probed("app", State::Ready) }])
    });
    node.burn("job", 1.0);
    node.wait(100.0);
    let news = node.look().take_milestones();
    let mut reasons: Vec<_> = news
        .iter()
        .filter_map(|it| if let Milestone::Expired { reason } = it { Some(*reason) } else { None })
        .collect();
    reasons.sort();
    assert_eq!(reasons, ["busy", "exempt", "timeout"]);
    node.show("never", State::Ready);
    assert_eq!(node.look().history("never").unwrap().describe().0, "ready");
}

#[test]
fn the_journal_keeps_the_latest_600_pods_and_comes_to_rest() {
    let mut node = recorded(slots(1), 4.0);
    for number in 0..610 {
        let uid = format!("web-{number}");
        node.launch(&uid);
        node.show(&uid, State::Ready);
        // Too slowly for a storm, whose pods would be kept before later ones.
        node.wait(0.5);
    }
    node.wait(20.0);
    let record = node.look();
    assert!(record.history("web-9").is_none() && record.history("web-10").is_some() && !record.is_busy());
}

#[test]
fn a_wait_whose_end_was_dropped_is_over_once_the_pacer_has_no_such_pod() {
    let mut node = recorded(slots(1), 4.0);
    ["a", "b"].into_iter().for_each(|uid| _ = node.launch(uid));
    node.wait(6.0);
    let record = node.record.take();
    node.let_all_through();
    node.record = record;
    node.wait(20.0);
    assert!(node.look().history("b").unwrap().limit().is_none() && !node.look().is_busy());
}
