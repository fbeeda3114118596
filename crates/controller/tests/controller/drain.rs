//! Which evictions are held, and for how long. The node `old` is being drained, and `new` has two cores.

use std::time::Duration;

use cripace_controller::{
    drain::{Drains, Eviction, Hold, Marks, Verdict},
    weights::Merger,
};
use cripace_core::config::Weight;
use cripace_fleet::{
    cluster::{Budget, Cluster},
    resources::PacedNode,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::objects::{add_node, add_pod, cluster, merged};

const BEGAN: f64 = 1_000_000.0;
const MAX_HOLD: Duration = Duration::from_secs(100);
/// The workloads `jvm-0` to `jvm-8` take 20 s to start, and `light` takes none.
const JVMS: usize = 9;

struct Case {
    cluster: Cluster,
    weights: Merger,
    drains: Drains,
    now: f64,
}

fn marks() -> Marks {
    let list = |it: &str| it.split(' ').map(str::to_owned).collect();
    Marks {
        draining: list("node.kubernetes.io/unschedulable karpenter.sh/disrupted"),
        urgent_labels: list("capacity=spot"),
        urgent_taints: list("notice/*"),
        urgent_users: list("*cluster-autoscaler*"),
    }
}

fn cordoned() -> Value {
    json!({"spec": {"unschedulable": true}})
}

fn tainted(key: &str, effect: &str) -> Value {
    json!({"spec": {"taints": [{"key": key, "effect": effect}]}})
}

fn owned_by(kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "", "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

fn with_container(fields: &Value) -> Value {
    let container = json!({"name": "app", "readinessProbe": {"periodSeconds": 1}});
    json!({"spec": {"containers": [merged(container, fields)]}})
}

impl Case {
    fn new() -> Self {
        let drains = Drains::new(marks(), MAX_HOLD);
        let mut case = Self { cluster: cluster(""), weights: Merger::default(), drains, now: BEGAN };
        add_node(&mut case.cluster, "old", &cordoned());
        case.add_taker("new", &json!({}));
        let all = (0..JVMS).map(|it| (format!("jvm-{it}"), 40.0)).chain([("light".to_owned(), 0.1)]);
        let weight = |(name, cpu_seconds): (String, f64)| {
            case.put(&name, "", "old", &json!({}));
            let (workload, container, image) = (format!("shop/{name}").into(), "app".into(), "".into());
            Weight { workload, container, image, cores: 2.0, cpu_seconds, idle_seconds: 0.0 }
        };
        let weights = all.map(weight).collect();
        case.weights.report("any", weights);
        case
    }

    /// In which `jvm-0` has gone, and its replacement fills `new`.
    fn full() -> Self {
        let mut case = Self::new();
        assert_eq!(case.ask("jvm-0"), Verdict::Go);
        case.replace("jvm-0", "new");
        case
    }

    fn add_taker(&mut self, name: &str, more: &Value) {
        add_node(&mut self.cluster, name, &merged(json!({"status": {"allocatable": {"cpu": "2"}}}), more));
    }

    /// The pod is named after its `workload`, with a `suffix`. It is Ready, and an hour old, if it has none.
    fn put(&mut self, workload: &str, suffix: &str, node: &str, more: &Value) {
        let created = Timestamp::from_second(self.now as i64 - if suffix.is_empty() { 3600 } else { 0 }).unwrap();
        let ready =
            json!({"conditions": [{"type": "Ready", "status": if suffix.is_empty() { "True" } else { "False" }}]});
        let pod = json!({"metadata": {"creationTimestamp": created.to_string(), "labels": {"app": workload}}, "status": ready});
        let mut pod =
            merged(merged(pod, &owned_by("ReplicaSet", &format!("{workload}-5d8"))), &with_container(&json!({})));
        pod["metadata"]["labels"]["pod-template-hash"] = json!("5d8");
        add_pod(&mut self.cluster, &format!("shop/{workload}{suffix}"), node, &merged(pod, more));
    }

    fn remove(&mut self, pod: &str) {
        self.cluster.pods.remove(format!("shop/{pod}").as_str()).unwrap();
    }

    fn replace(&mut self, workload: &str, node: &str) {
        self.remove(workload);
        self.put(workload, "-next", node, &json!({}));
    }

    fn wait(&mut self, seconds: f64) {
        self.now += seconds;
        self.drains.review(&self.cluster, &self.weights, self.now);
    }

    fn ask_as(&mut self, pod: &str, user: &str, is_leader: bool) -> Verdict {
        self.wait(0.01);
        let eviction = Eviction { pod: &format!("shop/{pod}"), user, is_leader };
        self.drains.ask(&self.cluster, &self.weights, &eviction, self.now)
    }

    fn ask(&mut self, pod: &str) -> Verdict {
        self.ask_as(pod, "admin", false)
    }

    fn holds(&mut self, pod: &str) -> bool {
        matches!(self.ask(pod), Verdict::Hold(_))
    }

    /// Asks for every JVM each second, and returns the second in which each went.
    fn drain(&mut self, mut then: impl FnMut(&mut Self, &str)) -> Vec<usize> {
        let mut times = Vec::new();
        for second in 0..200 {
            for pod in (0..JVMS).map(|it| format!("jvm-{it}")) {
                if self.cluster.pods.contains_key(format!("shop/{pod}").as_str()) && !self.holds(&pod) {
                    times.push(second);
                    then(self, &pod);
                }
            }
            self.wait(BEGAN + second as f64 + 1.0 - self.now);
        }
        times
    }

    fn report(&mut self, node: &str, record: PacedNode) {
        let updated = Timestamp::from_second(self.now as i64).unwrap().to_string();
        self.cluster.records.insert(node.into(), PacedNode { updated, ..record });
    }
}

#[test]
fn an_eviction_waits_until_the_last_replacement_is_ready_and_is_told_why_and_for_how_long() {
    let mut case = Case::full();
    let reason = "The replacement would probably go to new, which is busy with 1 start. With 9 pods left, \
                  this node's drain should take about 2m more, and is held for 1m40s more at most.";
    assert_eq!(
        case.ask("jvm-1"),
        Verdict::Hold(Hold { node: "old".to_owned(), reason: reason.to_owned(), is_brief: false })
    );
    assert_eq!(case.ask("light"), Verdict::Go);
    case.wait(5.0);
    case.cluster.pods.get_mut("shop/jvm-0-next").unwrap().is_ready = true;
    assert_eq!(case.ask("jvm-1"), Verdict::Go);
    assert!(case.holds("jvm-2"), "the room is kept for the replacement of jvm-1");
    let record = case.drains.records().next().unwrap();
    let pods = Vec::from_iter(record.pods.iter().map(|it| (&*it.pod, it.held_seconds.round(), it.waiting)));
    let expected =
        [("shop/jvm-0", 0.0, false), ("shop/jvm-1", 5.0, false), ("shop/light", 0.0, false), ("shop/jvm-2", 0.0, true)];
    assert_eq!((pods, record.held()), (expected.into(), 2));
    assert_eq!([record.pods[0].evicted, record.pods[0].replaced], [Some(0.0), Some(5.0)]);
}

#[test]
fn only_a_ready_pod_that_will_be_replaced_and_is_not_exempt_is_held() {
    let skips = json!({"metadata": {"annotations": {"cripace/skip-queue": "true"}}});
    for (more, settings, is_held) in [
        (owned_by("StatefulSet", "jvm-1"), "", true),
        (owned_by("DaemonSet", "jvm-1"), "", false),
        (owned_by("Node", "jvm-1"), "", false),
        (json!({"metadata": {"ownerReferences": []}}), "", false),
        (json!({"spec": {"restartPolicy": "OnFailure"}}), "", false),
        (json!({"spec": {"priority": 2_000_000_000}}), "", false),
        (json!({"status": {"conditions": []}}), "", false),
        (json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), "", false),
        (skips.clone(), "", true),
        (skips, "config: {pacing: {annotation_namespaces: [shop]}}", false),
        (json!({}), "config: {pacing: {exempt_namespaces: [shop]}}", false),
        (json!({}), "config: {namespaces: [{names: [sh*], exempt: true}]}", false),
        (json!({}), "config: {mode: observe}", true),
        (json!({}), "config: {paused: true}", false),
        (json!({}), "pools: [{name: all, nodeSelector: {}, paused: true}]", false),
        (json!({}), "pools: [{name: all, nodeSelector: {}, state: absent}]", false),
        (json!({}), "config: {nonsense: true}", false),
    ] {
        let mut case = Case::full();
        case.put("jvm-1", "", "old", &more);
        case.cluster.settings = cluster(settings).settings;
        case.wait(1.0);
        assert_eq!(case.holds("jvm-1"), is_held, "{more} {settings}");
    }
    assert_eq!(Case::full().ask("missing"), Verdict::Go);
}

#[test]
fn only_a_drain_that_can_wait_is_held() {
    let with_cordon = |more: Value| merged(cordoned(), &more);
    for (node, is_held) in [
        (json!({}), false),
        (tainted("karpenter.sh/disrupted", "NoSchedule"), true),
        (with_cordon(json!({"metadata": {"labels": {"capacity": "on-demand"}}})), true),
        (with_cordon(json!({"metadata": {"labels": {"capacity": "spot"}}})), false),
        (with_cordon(tainted("notice/spot", "NoSchedule")), false),
        (with_cordon(json!({"metadata": {"annotations": {"cripace/paused": "true"}}})), false),
    ] {
        let mut case = Case::full();
        add_node(&mut case.cluster, "old", &node);
        case.wait(1.0);
        assert_eq!(case.holds("jvm-1"), is_held, "{node}");
    }
    assert_eq!(Case::full().ask_as("jvm-1", "system:serviceaccount:a:cluster-autoscaler-aws", false), Verdict::Go);
}

#[test]
fn every_off_switch_ends_a_hold() {
    let switches: [fn(&mut Case); 4] = [
        |it| drop(it.cluster.settings.values_mut().next().unwrap().insert("paused".into(), "true".into())),
        |it| drop(it.cluster.settings.values_mut().next().unwrap().insert("state".into(), "absent".into())),
        |it| it.cluster.settings.clear(),
        |it| it.report("old", PacedNode { paused_by: vec!["command".to_owned()], ..PacedNode::default() }),
    ];
    for switch in switches {
        let mut case = Case::full();
        assert!(case.holds("jvm-1"));
        switch(&mut case);
        case.wait(1.0);
        assert!(!case.holds("jvm-1"));
        assert_eq!(case.drains.records().next().unwrap().waiting(), 0);
    }
}

#[test]
fn a_drain_with_no_room_is_spread_over_its_time_and_a_new_leader_keeps_its_clock() {
    let mut case = Case::new();
    case.remove("light");
    case.report("new", PacedNode { mode: "enforce".to_owned(), queue_seconds: 1000, ..PacedNode::default() });
    let times = case.drain(|case, pod| {
        case.replace(pod, "new");
        let records = Vec::from_iter(case.drains.records().cloned());
        case.drains = Drains::new(marks(), MAX_HOLD);
        case.drains.restore(records, case.now);
    });
    assert_eq!(times.len(), JVMS);
    assert!(times.windows(2).all(|it| (8..=11).contains(&(it[1] - it[0]))) && times[JVMS - 1] < 100, "{times:?}");
    assert_eq!(case.drains.records().next().unwrap().forced(), JVMS);
}

#[test]
fn a_new_leader_follows_the_replacements_of_a_drain_that_has_just_ended() {
    let mut case = Case::full();
    assert!(case.holds("jvm-1"));
    add_node(&mut case.cluster, "old", &json!({}));
    case.wait(1.0);
    let records = Vec::from_iter(case.drains.records().cloned());
    assert!(records[0].over && records[0].pods[0].replaced.is_none());
    case.drains = Drains::new(marks(), MAX_HOLD);
    case.drains.restore(records, case.now);
    case.cluster.pods.get_mut("shop/jvm-0-next").unwrap().is_ready = true;
    case.wait(4.0);
    assert_eq!(case.drains.records().next().unwrap().pods[0].replaced, Some(5.0));
}

#[test]
fn the_replacement_of_a_pod_that_went_unasked_between_two_looks_is_found() {
    let mut case = Case::full();
    assert!(case.holds("jvm-1"));
    case.wait(10.0);
    case.replace("jvm-1", "new");
    case.wait(5.0);
    case.cluster.pods.get_mut("shop/jvm-1-next").unwrap().is_ready = true;
    case.wait(1.0);
    let pod = &case.drains.records().next().unwrap().pods[1];
    assert_eq!([pod.evicted, pod.replaced], [Some(10.0), Some(16.0)]);
}

#[test]
fn a_drain_whose_time_is_up_is_held_again_only_after_an_uncordon() {
    let mut case = Case::full();
    assert!(case.holds("jvm-1"));
    case.wait(100.0);
    case.put("jvm-0", "-next", "new", &json!({}));
    assert_eq!([case.ask("jvm-1"), case.ask("jvm-2")], [Verdict::Forced, Verdict::Forced]);
    for node in [json!({}), cordoned()] {
        add_node(&mut case.cluster, "old", &node);
        case.wait(1.0);
    }
    assert!(case.holds("jvm-3"));
}

#[test]
fn a_replacement_that_is_never_made_or_placed_holds_the_next_for_seconds() {
    let faults: [fn(&mut Case, &str); 2] = [Case::remove, |case, pod| case.replace(pod, "")];
    for fault in faults {
        let times = Case::new().drain(fault);
        assert!(times.len() == JVMS && times.windows(2).all(|it| it[1] - it[0] <= 3), "{times:?}");
    }
}

#[test]
fn a_replacement_that_is_never_ready_counts_for_twice_its_start() {
    let mut case = Case::full();
    case.wait(44.0);
    assert!(case.holds("jvm-1"));
    case.wait(2.0);
    assert_eq!(case.ask("jvm-1"), Verdict::Go);
}

#[test]
fn a_pod_that_fits_no_node_goes_at_once_so_that_an_autoscaler_sees_it() {
    for more in [
        with_container(&json!({"resources": {"requests": {"cpu": "3"}}})),
        json!({"spec": {"nodeSelector": {"pool": "gpu"}}}),
    ] {
        let mut case = Case::full();
        case.put("jvm-1", "", "old", &more);
        assert_eq!(case.ask("jvm-1"), Verdict::Go, "{more}");
    }
}

#[test]
fn an_idle_node_counts_only_if_the_replacement_may_go_there() {
    for (more, is_held) in [
        (json!({}), false),
        (cordoned(), true),
        (tainted("gpu", "NoSchedule"), true),
        (tainted("cripace/long-queue", "PreferNoSchedule"), true),
    ] {
        let mut case = Case::full();
        case.add_taker("other", &more);
        assert_eq!(case.holds("jvm-1"), is_held, "{more}");
    }
}

#[test]
fn an_eviction_that_somebody_else_refuses_takes_no_room_for_long_however_often_it_is_tried() {
    let mut case = Case::new();
    case.cluster
        .budgets
        .insert("shop/none".into(), Budget { selector: [("app", "jvm-0")].into_iter().collect(), allowed: 0 });
    assert_eq!([case.ask("jvm-0"), case.ask("jvm-1")], [Verdict::Go, Verdict::Go]);
    assert!(case.holds("jvm-2"));
    (0..100).for_each(|_| drop(case.ask("jvm-1")));
    assert_eq!([case.ask("jvm-1"), case.ask("jvm-2")], [Verdict::Go, Verdict::Go]);
}

#[test]
fn the_room_of_a_stateful_pod_is_kept_while_it_ends() {
    let (mut case, owner) = (Case::new(), owned_by("StatefulSet", "jvm-0"));
    case.put("jvm-0", "", "old", &owner);
    assert_eq!(case.ask("jvm-0"), Verdict::Go);
    case.cluster.pods.get_mut("shop/jvm-0").unwrap().is_deleted = true;
    (0..30).for_each(|_| case.wait(1.0));
    assert!(case.holds("jvm-1"));
}

/// Nothing is known of these but their probes.
#[test]
fn pods_with_no_weight_go_together_as_far_as_their_probes_allow() {
    let liveness =
        |delay: u32, period: u32| json!({"livenessProbe": {"initialDelaySeconds": delay, "periodSeconds": period}});
    for (probes, together) in [
        (json!({"readinessProbe": null}), 12),
        (liveness(0, 10), 10),
        (liveness(3, 2), 3),
        (liveness(60, 10), 1),
        (json!({}), 1),
    ] {
        let mut case = Case::new();
        let pods = Vec::from_iter((0..12).map(|it| format!("unknown-{it}")));
        pods.iter().for_each(|pod| case.put(pod, "", "old", &with_container(&probes)));
        assert_eq!(pods.iter().filter(|pod| !case.holds(pod)).count(), together, "{probes}");
    }
}

#[test]
fn a_node_has_only_the_room_that_it_reports() {
    for (room_millicores, is_held) in [(0, false), (2000, true)] {
        let mut case = Case::full();
        add_node(&mut case.cluster, "new", &json!({}));
        case.report("new", PacedNode { room_millicores, ..PacedNode::default() });
        assert_eq!(case.holds("jvm-1"), is_held);
    }
}

#[test]
fn the_leader_stays_while_its_node_has_pods_to_pace_but_not_past_the_limit() {
    let leader = |case: &mut Case| case.ask_as("leader", "admin", true);
    let ends: [fn(&mut Case); 2] =
        [|it| it.wait(100.0), |it| it.cluster.pods.retain(|name, _| name.contains("leader"))];
    for end in ends {
        let mut case = Case::new();
        case.put("leader", "", "old", &json!({"spec": {"priority": 2_000_001_000}}));
        assert!(matches!(leader(&mut case), Verdict::Hold(_)));
        end(&mut case);
        assert_eq!(leader(&mut case), Verdict::Go);
    }
}

#[test]
fn a_busy_node_is_a_bottleneck_only_while_it_is_busy_and_the_others_have_a_place_for_all_that_is_left() {
    let mut case = Case::full();
    assert!(case.holds("jvm-1") && case.drains.bottlenecks().is_empty());
    case.put("large", "", "other", &with_container(&json!({"resources": {"requests": {"cpu": "1"}}})));
    case.add_taker("other", &json!({"status": {"allocatable": {"pods": "5"}}}));
    assert!(case.holds("jvm-1") && case.drains.bottlenecks().is_empty());
    case.add_taker("other", &json!({}));
    assert!(case.holds("jvm-1") && case.drains.bottlenecks().iter().eq(["new"]));
    case.remove("jvm-0-next");
    case.wait(1.0);
    assert!(case.drains.bottlenecks().is_empty());
}
