//! Annotations.

use cripace_core::pacer::*;

use crate::node::*;

const SKIP: Annotations = Annotations {
    skip_queue: true,
    weight: None,
    boost: None,
    defer_compiler: None,
    unreadable: false,
    released: false,
};

fn trusting(max_starting: Option<usize>) -> Node {
    Node::new(Settings { max_starting, annotation_namespaces: vec!["trusted".to_owned()], ..slots(1) }, 4.0)
}

fn create(node: &mut Node, uid: &str, annotations: Annotations) {
    node.call(PodSpec { annotations, ..pod(uid) }, Step::Create(container(uid, "app")));
}

#[test]
fn a_pod_skips_the_queue_only_in_a_namespace_that_is_allowed() {
    let mut node = trusting(Some(1));
    node.launch("first");
    create(&mut node, "other/a", SKIP);
    create(&mut node, "trusted/plain", Annotations::default());
    create(&mut node, "trusted/a", SKIP);
    assert_eq!(node.started(), ["first", "trusted/a"]);
}

#[test]
fn a_pod_that_is_annotated_while_it_waits_goes_at_once() {
    let mut node = trusting(Some(1));
    ["first", "trusted/a"].into_iter().for_each(|uid| _ = node.launch(uid));
    assert_eq!(node.started(), ["first"]);
    node.tell(PodFacts { annotations: SKIP, ..facts("trusted/a", &[]) });
    assert_eq!(node.started(), ["first", "trusted/a"]);
}

#[test]
fn a_stated_weight_takes_the_place_of_the_guess_where_it_is_allowed() {
    let started = |namespace: &str| {
        let mut node = trusting(None);
        let annotations = Annotations { weight: Some(0.5), ..Annotations::default() };
        (0..20).for_each(|number| create(&mut node, &format!("{namespace}/web-{number}"), annotations));
        node.started().len()
    };
    assert!(started("trusted") >= 8 && started("other") <= 4, "pods of half a core must fill four, and JVMs too");
}

#[test]
fn a_pod_that_uses_more_than_it_stated_weighs_what_it_uses() {
    let mut node = trusting(None);
    create(&mut node, "trusted/a", Annotations { weight: Some(0.1), ..Annotations::default() });
    assert_eq!(node.snapshot().weight, 0.1);
    node.burn("trusted/a", 2.0);
    node.wait(2.0);
    assert!(node.snapshot().weight > 1.9);
}
