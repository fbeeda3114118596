//! Who gets a turn, and for how long.

use std::collections::BTreeSet;

use cripace_controller::rollout::Rollout;
use cripace_fleet::{
    cluster::{Budget, Cluster, Endpoint, Service, Slice},
    rollout::{Answer, Job, Outcome, Request, Turns},
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::objects::*;

struct Fleet {
    cluster: Cluster,
    rollout: Rollout,
    turns: Turns,
    now: i64,
}

impl Fleet {
    /// Each node is prepared, and asks for its kubelet's restart. Earlier successes allow five at once.
    fn of(nodes: &[&str]) -> Self {
        let mut fleet =
            Self { cluster: cluster(""), rollout: Rollout::default(), turns: Turns::default(), now: 1 << 30 };
        for node in nodes {
            add_node(&mut fleet.cluster, node, &json!({}));
            fleet.ask(node, "cripace", None);
        }
        (0..5).for_each(|_| fleet.turns.record("earlier", "", Job::Install, &Outcome::Done));
        fleet
    }

    fn ask(&mut self, node: &str, namespace: &str, outcome: Option<Outcome>) {
        let request = serde_json::to_string(&Request {
            id: "1".to_owned(),
            job: Job::Install,
            prepared: true,
            resets_readiness: node.starts_with("gated"),
            outcome,
        })
        .unwrap();
        let labels = json!({"app.kubernetes.io/name": "cripace", "app.kubernetes.io/component": "agent"});
        let metadata = json!({"labels": labels, "annotations": {"cripace/request": request}});
        add_pod(&mut self.cluster, &format!("{namespace}/agent-{node}"), node, &json!({"metadata": metadata}));
    }

    /// Gives each of `nodes` a Ready pod of the Service.
    fn serve(&mut self, service: &str, nodes: &[&str], probed: bool) {
        let container = json!({"name": "app", "readinessProbe": probed.then(|| json!({}))});
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let pod =
            json!({"metadata": {"labels": {"app": service}}, "spec": {"containers": [container]}, "status": ready});
        let names: Vec<String> = nodes.iter().enumerate().map(|(place, _)| format!("shop/{service}-{place}")).collect();
        names.iter().zip(nodes).for_each(|(name, node)| add_pod(&mut self.cluster, name, node, &pod));
        let endpoints = names.into_iter().map(|pod| Endpoint { pod: pod.into(), is_ready: true }).collect();
        self.cluster.slices.insert(service.into(), Slice { service: format!("shop/{service}").into(), endpoints });
    }

    fn budget(&mut self, namespace: &str, app: &str, allowed: usize) {
        let status = json!({"disruptionsAllowed": allowed});
        let budget =
            serde_json::from_value(json!({"spec": {"selector": {"matchLabels": {"app": app}}}, "status": status}));
        self.cluster.budgets.insert(format!("{namespace}/{app}").into(), Budget::of(budget.unwrap()).unwrap());
    }

    /// The nodes that have turns after one more step.
    fn step(&mut self) -> Vec<&str> {
        self.now += 2;
        let mut replies = self.rollout.step(&mut self.turns, &self.cluster, self.now);
        self.cluster.nodes.iter_mut().for_each(|(name, node)| node.reply = replies.remove(&**name));
        self.turns.holders.keys().map(String::as_str).collect()
    }

    fn blocker(&self, node: &str) -> &str {
        match self.cluster.nodes[node].reply.as_ref().map(|reply| &reply.answer) {
            Some(Answer::Blocked(why)) => why,
            _ => "",
        }
    }
}

#[test]
fn only_a_pod_that_the_restart_would_interrupt_is_in_the_way() {
    let mut fleet = Fleet::of(&["lone", "twice", "unprobed", "recent", "one-broken"]);
    fleet.serve("cart", &["lone"], true);
    fleet.serve("search", &["twice", "twice"], true);
    fleet.serve("mail", &["unprobed"], false);
    fleet.serve("orders", &["recent"], true);
    add_node(&mut fleet.cluster, "recent", &json!({"status": {"nodeInfo": {"kubeletVersion": "v1.35.0-eks-1"}}}));
    fleet.serve("login", &["one-broken", "elsewhere"], true);
    fleet.cluster.pods.get_mut("shop/login-1").unwrap().is_ready = false;
    assert_eq!(fleet.step(), ["recent", "unprobed"]);
    for (node, pod) in [("lone", "shop/cart-0"), ("twice", "shop/search-0"), ("one-broken", "shop/login-0")] {
        assert!(fleet.blocker(node).contains(pod), "{node}");
    }
}

/// What keeps the node `name` waiting, when it is as `node` says and has the one pod `shop/it`.
fn blocker_of(name: &str, node: &Value, pod: &Value) -> String {
    let mut fleet = Fleet::of(&[name]);
    add_node(&mut fleet.cluster, name, node);
    add_pod(&mut fleet.cluster, "shop/it", name, pod);
    fleet.rollout = Rollout::new(true);
    assert_eq!(fleet.step().is_empty(), !fleet.blocker(name).is_empty());
    fleet.blocker(name).to_owned()
}

fn version(version: &str) -> Value {
    json!({"status": {"nodeInfo": {"kubeletVersion": version}}})
}

#[test]
fn a_pod_that_no_longer_fits_its_node_is_in_the_way_even_if_restarts_are_allowed_anyway() {
    let taints = json!([{"key": "team", "value": "a", "effect": "NoExecute"}, {"key": "new", "effect": "NoSchedule"}]);
    let node = json!({"metadata": {"labels": {"pool": "web", "size": "8"}}, "spec": {"taints": taints}});
    let terms = |terms: Value| {
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        json!({"affinity": {"nodeAffinity": required}})
    };
    let label = |key: &str, operator: &str, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let named = |name: &str| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
    for (spec, fits) in [
        (json!({"nodeSelector": {"pool": "web"}}), true),
        (json!({"nodeSelector": {"pool": "batch"}}), false),
        (json!({"tolerations": [{"key": "team", "value": "b"}]}), false),
        (json!({"tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]}), false),
        (terms(json!([label("pool", "In", &["batch"]), label("size", "Gt", &["4"])])), true),
        (terms(json!([label("zone", "NotIn", &["a"])])), true),
        (terms(json!([label("zone", "DoesNotExist", &[])])), true),
        (terms(json!([label("zone", "Exists", &[]), label("size", "Lt", &["8"]), {}])), false),
        (terms(json!([named("a")])), true),
        (terms(json!([merged(named("b"), &label("pool", "Exists", &[]))])), false),
    ] {
        let pod = merged(json!({"spec": {"tolerations": [{"key": "team", "value": "a"}]}}), &json!({"spec": spec}));
        assert_eq!(blocker_of("a", &node, &pod).contains("would fail the pod shop/it"), !fits, "{spec}");
    }
}

#[test]
fn a_container_that_has_yet_to_pass_its_startup_probe_is_in_the_way_unless_it_is_stuck() {
    let (running, waiting) = (json!({"running": {}}), json!({"waiting": {"reason": "ImagePullBackOff"}}));
    for (state, started, age, blocks) in [
        (&running, false, 900, true),
        (&running, true, 5, false),
        (&waiting, false, 5, true),
        (&waiting, false, 900, false),
    ] {
        let id = state.get("running").map(|_| "containerd://1");
        let pod = json!({
            "metadata": {"creationTimestamp": jiff::Timestamp::from_second((1 << 30) - age).unwrap().to_string()},
            "spec": {"containers": [{"name": "app", "startupProbe": {}}]},
            "status": {"containerStatuses": [{"name": "app", "containerID": id, "state": state, "started": started}]},
        });
        assert_eq!(
            blocker_of("a", &version("v1.36.0"), &pod).contains("yet to pass its startup probe"),
            blocks,
            "{pod}"
        );
    }
}

#[test]
fn a_sidecar_with_a_startup_probe_is_in_the_way_of_the_kubelets_that_would_forget_it() {
    let pod = json!({"spec": {"initContainers": [{"name": "mesh", "restartPolicy": "Always", "startupProbe": {}}]}});
    for (node, kubelet, blocks) in [
        ("a", "v1.34.9", false),
        ("a", "v1.35.0", true),
        ("a", "v1.35.3+k3s1", true),
        ("gated", "v1.35.3", false),
        ("a", "v1.35.4-eks-1", false),
    ] {
        assert_eq!(blocker_of(node, &version(kubelet), &pod).contains("has a sidecar"), blocks, "{kubelet}");
    }
}

#[test]
fn a_recent_kubelet_interrupts_a_pod_if_it_has_the_gate_or_the_pod_has_just_started() {
    let mut fleet = Fleet::of(&["gated", "plain", "young"]);
    for node in ["gated", "plain", "young"] {
        add_node(&mut fleet.cluster, node, &version("v1.36.1"));
        fleet.serve(node, &[node], true);
    }
    fleet.cluster.pods.get_mut("shop/young-0").unwrap().probes.last_start = fleet.now;
    assert_eq!(fleet.step(), ["plain"]);
}

#[test]
fn a_budget_counts_pods_that_are_in_no_service() {
    let mut fleet = Fleet::of(&["a"]);
    fleet.serve("queue", &["a", "elsewhere"], true);
    fleet.cluster.slices.clear();
    fleet.budget("shop", "queue", 0);
    assert!(fleet.step().is_empty() && fleet.blocker("a").contains("the disruption budget shop/queue"));
}

#[test]
fn a_pod_elsewhere_does_not_help_a_local_service_and_one_that_ignores_readiness_needs_none() {
    let mut fleet = Fleet::of(&["a", "b"]);
    fleet.serve("ingress", &["a", "elsewhere"], true);
    fleet.serve("peers", &["b"], true);
    for (name, spec) in
        [("ingress", json!({"externalTrafficPolicy": "Local"})), ("peers", json!({"publishNotReadyAddresses": true}))]
    {
        let service = Service::of(serde_json::from_value(json!({"spec": spec})).unwrap()).unwrap();
        fleet.cluster.services.insert(format!("shop/{name}").into(), service);
    }
    assert!(fleet.step() == ["b"] && fleet.blocker("a").contains("whose local traffic would be dropped"));
}

#[test]
fn an_interruption_can_be_accepted_for_its_service_its_namespace_or_its_node_and_for_nothing_else() {
    let accepted = Service { accepts_restart: true, ..Service::default() };
    for (kind, name, goes) in [
        ("service", "shop/cart", true),
        ("service", "shop/search", false),
        ("namespace", "shop", true),
        ("namespace", "shop-two", false),
        ("node", "a", true),
        ("node", "b", false),
    ] {
        let mut fleet = Fleet::of(&["a"]);
        fleet.serve("cart", &["a"], true);
        fleet.budget("shop", "cart", 0);
        let cluster = &mut fleet.cluster;
        match kind {
            "service" => drop(cluster.services.insert(name.into(), accepted)),
            "namespace" => drop(cluster.accepting_namespaces.insert(name.into(), ())),
            _ => add_node(cluster, name, &json!({"metadata": {"annotations": {"cripace/restart-anyway": "True "}}})),
        }
        assert_eq!(fleet.step() == ["a"], goes, "{kind} {name}");
    }
}

#[test]
fn accepted_interruptions_of_one_service_still_come_one_after_another() {
    let mut fleet = Fleet::of(&["a", "b"]);
    fleet.rollout = Rollout::new(true);
    fleet.serve("cart", &["a", "b"], true);
    assert_eq!(fleet.step(), ["a"]);
}

#[test]
fn a_paused_node_gets_no_turn() {
    let mut fleet = Fleet::of(&["a", "b"]);
    add_node(&mut fleet.cluster, "a", &json!({"metadata": {"annotations": {"cripace/paused": "true"}}}));
    assert_eq!(fleet.step(), ["b"]);
}

#[test]
fn a_turn_lasts_until_the_pods_that_were_ready_are_so_again_or_the_timeout() {
    for recovers in [true, false] {
        let mut fleet = Fleet::of(&["a", "b"]);
        fleet.serve("cart", &["a", "b", "elsewhere"], true);
        fleet.budget("shop", "cart", 1);
        assert_eq!(fleet.step(), ["a"]);
        assert_eq!(fleet.blocker("b"), "", "it only has to wait");
        fleet.cluster.slices.get_mut("cart").unwrap().endpoints[0].is_ready = false;
        fleet.ask("a", "cripace", Some(Outcome::Done));
        (0..40).for_each(|_| assert_eq!(fleet.step(), ["a"]));
        fleet.cluster.slices.get_mut("cart").unwrap().endpoints[0].is_ready = recovers;
        fleet.now += if recovers { 0 } else { 10 };
        assert_eq!(fleet.step(), ["b"]);
    }
}

#[test]
fn a_budget_counts_all_its_pods_on_the_node_and_only_in_its_own_namespace() {
    let mut fleet = Fleet::of(&["a"]);
    fleet.serve("cart", &["a", "a", "elsewhere"], true);
    fleet.budget("shop", "cart", 1);
    fleet.budget("shop-two", "cart", 0);
    assert!(fleet.step().is_empty() && fleet.blocker("a").contains("the disruption budget shop/cart"));
    fleet.budget("shop", "cart", 2);
    assert_eq!(fleet.step(), ["a"]);
}

#[test]
fn nobody_gets_a_turn_without_the_config_map_or_from_another_namespace() {
    let mut fleet = Fleet::of(&["a"]);
    let settings = std::mem::take(&mut fleet.cluster.settings);
    assert!(fleet.step().is_empty());
    fleet.cluster.settings = settings;
    add_node(&mut fleet.cluster, "b", &json!({}));
    fleet.ask("b", "shop", None);
    assert_eq!(fleet.step(), ["a"]);
}

#[test]
fn one_agent_cannot_halt_its_pool_however_often_it_says_that_it_has_failed() {
    let mut fleet = Fleet::of(&["liar"]);
    fleet.turns = Turns::default();
    fleet.cluster.nodes.get_mut("liar").unwrap().created = fleet.now;
    for _ in 0..20 {
        fleet.ask("liar", "cripace", Some(Outcome::Failed("so it says".to_owned())));
        fleet.step();
        fleet.cluster.nodes.get_mut("liar").unwrap().reply = None;
    }
    assert_eq!((fleet.turns.failures().count(), fleet.turns.halt("")), (1, None));
}

#[test]
fn in_any_fleet_every_service_keeps_a_pod_on_a_node_that_has_no_turn() {
    for seed in 0..30 {
        let mut dice = ChaCha8Rng::seed_from_u64(seed);
        let names: Vec<String> = (0..12).map(|number| format!("node-{number}")).collect();
        let nodes: Vec<&str> = names.iter().map(String::as_str).collect();
        let mut fleet = Fleet::of(&nodes);
        let mut place = || (0..dice.random_range(1..4)).map(|_| nodes[dice.random_range(0..nodes.len())]).collect();
        let services: Vec<BTreeSet<&str>> = (0..15).map(|_| place()).collect();
        services
            .iter()
            .enumerate()
            .for_each(|(number, on)| fleet.serve(&format!("s{number}"), &Vec::from_iter(on.clone()), true));
        let mut switched = BTreeSet::new();
        for _ in 0..100 {
            let busy: Vec<String> = fleet.step().into_iter().map(str::to_owned).collect();
            assert!(
                busy.len() <= 5 && services.iter().all(|on| on.iter().any(|node| !busy.iter().any(|it| it == node))),
                "{seed}"
            );
            for node in busy.into_iter().filter(|_| dice.random_bool(0.3)) {
                fleet.ask(&node, "cripace", Some(Outcome::Done));
                switched.insert(node);
            }
        }
        let is_alone = |node: &str| services.contains(&BTreeSet::from([node]));
        assert!(nodes.iter().all(|node| switched.contains(*node) != is_alone(node)), "{seed}");
    }
}
