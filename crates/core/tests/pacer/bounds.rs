//! What happens past the limits on what the pacer keeps.

use cripace_core::pacer::*;

use crate::node::*;

#[test]
fn past_the_most_pods_a_sandbox_is_refused_at_once_and_what_must_go_goes() {
    let mut node = Node::new(Settings { rate: Some(0.001), ..slots(1) }, 2.0);
    (0..MAX_PODS).for_each(|number| _ = node.sandbox(&format!("pod-{number}")));
    let records = node.snapshot().records;
    let refused = node.sandbox("more");
    assert_eq!(node.refusals(), [(refused, Refusal::Full)]);

    node.sandbox("kube-system/dns");
    node.call(pod("created"), Step::Start { container: container("created", "app"), id: "app".into() });
    let gone = node.released.iter().filter(|(.., reason)| *reason == Release::Full);
    assert_eq!(gone.map(|(_, answer, _)| &*answer.pod.uid).collect::<Vec<_>>(), ["kube-system/dns", "created"]);
    assert_eq!(node.snapshot().records, records);
}

#[test]
fn one_pod_cannot_have_calls_held_without_end() {
    let mut node = Node::new(Settings { rate: Some(0.001), ..slots(1) }, 2.0);
    (0..MAX_PODS).for_each(|number| _ = node.sandbox(&format!("pod-{number}")));
    node.sandbox("pod-1");
    assert!(node.refused.is_empty());
    let refused = node.sandbox("pod-1");
    assert_eq!(node.refusals(), [(refused, Refusal::Full)]);
}

#[test]
fn the_memory_of_deleted_pods_stops_growing_and_keeps_the_latest() {
    let mut node = Node::new(slots(1), 2.0);
    let mut records = Vec::new();
    for number in 0..6000 {
        node.send(Event::Removed { uid: format!("pod-{number}").into() });
        records.extend((number % 3000 == 2999).then(|| node.snapshot().records));
    }
    assert_eq!(records[0], records[1]);
    let refused = node.sandbox("pod-5999");
    assert_eq!(node.refusals(), [(refused, Refusal::Deleted)]);
}
