//! Which pods are moved, and which never are.

use cripace_controller::spread::Spreader;
use cripace_fleet::{cluster::Cluster, resources::PacedNode};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::objects::*;

const NOW: i64 = 1_000_000;

fn date(seconds: i64) -> String {
    Timestamp::from_second(seconds).unwrap().to_string()
}

fn queued(created: i64, more: &Value) -> Value {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "cart", "uid": "cart", "controller": true});
    merged(
        json!({"metadata": {"ownerReferences": [owner], "creationTimestamp": date(created)}, "status": {"phase": "Pending"}}),
        more,
    )
}

fn report(cluster: &mut Cluster, node: &str, waiting: u32, back: &[&str]) {
    let (back_of_queue, mode) = (back.iter().map(|it| format!("shop/{it}")).collect(), "enforce".to_owned());
    let record = PacedNode {
        waiting: waiting as usize,
        queue_seconds: 10 * waiting,
        back_of_queue,
        mode,
        updated: date(NOW),
        ..PacedNode::default()
    };
    cluster.records.insert(node.into(), record);
}

/// The node `busy` has a queue of five minutes that ends in the pods `last` and `next`, and `idle` has none.
fn storm(pod: &Value, idle: &Value) -> Cluster {
    let mut cluster = cluster("");
    add_node(
        &mut cluster,
        "busy",
        &json!({"spec": {"taints": [{"key": "cripace/long-queue", "effect": "PreferNoSchedule"}]}}),
    );
    add_node(&mut cluster, "idle", idle);
    ["shop/last", "shop/next"].iter().for_each(|name| add_pod(&mut cluster, name, "busy", &queued(NOW - 60, pod)));
    report(&mut cluster, "busy", 30, &["last", "next"]);
    report(&mut cluster, "idle", 0, &[]);
    cluster
}

/// Makes the moves of one step, and names their pods.
fn step(spreader: &mut Spreader, cluster: &mut Cluster, now: i64) -> Vec<String> {
    let moves = spreader.plan(cluster, now).moves.into_iter().map(|(it, _)| it);
    moves.inspect(|it| (spreader.note(it), cluster.pods.remove(it.pod.as_str())).0).map(|it| it.pod).collect()
}

fn first_moves(mut cluster: Cluster) -> Vec<String> {
    step(&mut Spreader::default(), &mut cluster, NOW)
}

#[test]
fn a_pod_that_is_tied_to_its_place_or_has_begun_or_has_opted_out_stays() {
    let container = |fields: Value| json!({"spec": {"containers": [merged(json!({"name": "app"}), &fields)]}});
    let required = |kind: &str, terms: Value| json!({"spec": {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}});
    let spread = |when: &str| json!({"spec": {"topologySpreadConstraints": [{"whenUnsatisfiable": when}]}});
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "job", "controller": true});
    for pod in [
        json!({"metadata": {"ownerReferences": []}}),
        json!({"metadata": {"ownerReferences": [owner]}}),
        json!({"metadata": {"annotations": {"cripace/move": "No"}}}),
        json!({"metadata": {"deletionTimestamp": date(NOW)}}),
        json!({"status": {"phase": "Running"}}),
        json!({"status": {"conditions": [{"type": "PodReadyToStartContainers", "status": "True"}]}}),
        json!({"spec": {"volumes": [{"name": "it", "persistentVolumeClaim": {"claimName": "it"}}]}}),
        json!({"spec": {"volumes": [{"name": "it", "ephemeral": {}}]}}),
        json!({"spec": {"resourceClaims": [{"name": "it"}]}}),
        json!({"spec": {"hostNetwork": true}}),
        json!({"metadata": {"managedFields": [{"fieldsV1": {"f:spec": {"f:nodeName": {}}}}]}}),
        json!({"spec": {"resources": {"requests": {"cpu": "9"}}}}),
        json!({"spec": {"tolerations": [{"operator": "Exists"}]}}),
        json!({"spec": {"nodeSelector": {"pool": "other"}}}),
        container(json!({"resources": {"requests": {"nvidia.com/gpu": "1"}}})),
        container(json!({"resources": {"requests": {"cpu": "8001m"}}})),
        container(json!({"resources": {"requests": {"memory": "35e9"}}})),
        container(json!({"ports": [{"containerPort": 80, "hostPort": 80}]})),
        required("nodeAffinity", json!({"nodeSelectorTerms": []})),
        required("podAffinity", json!([{"topologyKey": "zone"}])),
        required("podAntiAffinity", json!([{"topologyKey": "zone"}])),
        spread("DoNotSchedule"),
    ] {
        assert!(first_moves(storm(&pod, &json!({}))).is_empty(), "{pod}");
    }
    for pod in [
        json!({}),
        spread("ScheduleAnyway"),
        container(json!({"resources": {"requests": {"cpu": "8", "memory": "34G"}}})),
    ] {
        assert_eq!(first_moves(storm(&pod, &json!({}))), ["shop/last"], "{pod}");
    }
}

#[test]
fn a_pod_is_moved_only_for_a_paced_node_that_would_take_it() {
    let taint = json!({"spec": {"taints": [{"key": "team", "value": "a", "effect": "NoSchedule"}]}});
    for idle in [
        &taint,
        &json!({"spec": {"unschedulable": true}}),
        &json!({"status": {"conditions": []}}),
        &json!({"status": {"allocatable": {"pods": "0"}}}),
        &json!({"metadata": {"annotations": {"cripace/paused": "true"}}}),
    ] {
        assert!(first_moves(storm(&json!({}), idle)).is_empty(), "{idle}");
    }
    assert_eq!(
        first_moves(storm(&json!({"spec": {"tolerations": [{"key": "team", "value": "a"}]}}), &taint)),
        ["shop/last"]
    );
}

#[test]
fn an_agent_cannot_have_another_nodes_pod_moved() {
    let mut cluster = storm(&json!({}), &json!({}));
    cluster.pods.values_mut().for_each(|pod| pod.node = "third".into());
    assert!(first_moves(cluster).is_empty());
}

#[test]
fn a_workload_is_left_alone_once_a_replacement_comes_back_or_stays_unscheduled() {
    for (lands_on, after, goes_on) in [("idle", 2, true), ("busy", 2, false), ("", 2, true), ("", 20, false)] {
        let (mut cluster, mut spreader) = (storm(&json!({}), &json!({})), Spreader::default());
        assert_eq!(step(&mut spreader, &mut cluster, NOW), ["shop/last"]);
        add_pod(&mut cluster, "shop/new", lands_on, &queued(NOW, &json!({})));
        let mut moved = step(&mut spreader, &mut cluster, NOW + after);
        assert!(lands_on == "idle" || moved.is_empty());
        add_pod(&mut cluster, "shop/new", "idle", &queued(NOW, &json!({})));
        moved.extend(step(&mut spreader, &mut cluster, NOW + after + 2));
        assert_eq!(moved == ["shop/next"], goes_on, "{lands_on} {after}");
    }
}

#[test]
fn a_replacement_is_never_moved() {
    let (mut cluster, mut spreader) = (storm(&json!({}), &json!({})), Spreader::default());
    step(&mut spreader, &mut cluster, NOW);
    cluster.nodes.insert("third".into(), cluster.nodes["busy"].clone());
    add_pod(&mut cluster, "shop/new", "third", &queued(NOW, &json!({})));
    report(&mut cluster, "third", 60, &["new"]);
    assert_eq!(step(&mut spreader, &mut cluster, NOW + 2), ["shop/next"]);
}

#[test]
fn no_more_of_a_workload_is_moved_until_the_last_moves_replacement_has_a_node() {
    let (mut cluster, mut spreader) = (storm(&json!({}), &json!({})), Spreader::default());
    add_node(&mut cluster, "spare", &json!({}));
    report(&mut cluster, "spare", 0, &[]);
    ["shop/third", "shop/fourth"]
        .iter()
        .for_each(|it| add_pod(&mut cluster, it, "busy", &queued(NOW - 60, &json!({}))));
    report(&mut cluster, "busy", 30, &["last", "next", "third", "fourth"]);
    assert_eq!(step(&mut spreader, &mut cluster, NOW), ["shop/last"]);
    assert!(step(&mut spreader, &mut cluster, NOW + 2).is_empty());
    add_pod(&mut cluster, "shop/new", "idle", &queued(NOW + 3, &json!({})));
    assert_eq!(step(&mut spreader, &mut cluster, NOW + 4), ["shop/next"]);
    assert!((6..30).all(|later| step(&mut spreader, &mut cluster, NOW + later).is_empty()));
}

#[test]
fn a_node_that_reports_no_queue_is_tainted_only_when_pods_are_seen_to_wait_there() {
    let mut cluster = storm(&json!({}), &json!({"status": {"allocatable": {"cpu": "1"}}}));
    let tainted = |cluster: &Cluster| Vec::from_iter(Spreader::default().plan(cluster, NOW + 2).tainted);
    let begun = queued(NOW, &json!({"status": {"phase": "Running"}}));
    (0..5).for_each(|number| add_pod(&mut cluster, &format!("shop/{number}"), "idle", &begun));
    add_pod(&mut cluster, "shop/moved", "idle", &queued(NOW, &json!({})));
    assert_eq!(tainted(&cluster), ["busy"]);
    add_pod(&mut cluster, "shop/behind", "idle", &queued(NOW, &json!({})));
    assert_eq!(tainted(&cluster), ["busy", "idle"]);
}

#[test]
fn while_the_records_are_unknown_a_taint_stays_unless_pacing_is_paused() {
    let mut cluster = Cluster { records: Default::default(), lacks_records: true, ..storm(&json!({}), &json!({})) };
    assert_eq!(Vec::from_iter(Spreader::default().plan(&cluster, NOW).tainted), ["busy"]);
    cluster.nodes.get_mut("busy").unwrap().is_paused = true;
    assert!(Spreader::default().plan(&cluster, NOW).tainted.is_empty());
}
