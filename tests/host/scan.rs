//! `kubectl cripace scan`, and the same readings on their way to the nodes.

use cripace_fleet::resources::FleetWeights;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{cluster::Cluster, support::until};

/// So many seconds after a moment that was an hour ago.
fn at(seconds: i64) -> String {
    static BEGAN: std::sync::LazyLock<i64> = std::sync::LazyLock::new(|| Timestamp::now().as_second() - 3600);
    Timestamp::from_second(*BEGAN + seconds).unwrap().to_string()
}

fn http(period: u32) -> Value {
    json!({"httpGet": {"port": 80}, "periodSeconds": period})
}

/// A container whose liveness probe can kill it after `budget` seconds.
fn app(budget: u32) -> Value {
    let liveness = json!({"httpGet": {"port": 80}, "initialDelaySeconds": budget - 10, "periodSeconds": 5});
    json!({"name": "app", "image": "app:1", "readinessProbe": http(1), "livenessProbe": liveness})
}

fn with(mut object: Value, field: &str, value: Value) -> Value {
    object[field] = value;
    object
}

impl Cluster {
    async fn with_nodes(names: &[&str]) -> Self {
        let cluster = Self::start().await;
        let status = json!({"allocatable": {"cpu": "4"}, "nodeInfo": {"kubeletVersion": "v1.33.4-eks-1"}});
        names.iter().for_each(|name| cluster.patch(&format!("/api/v1/nodes/{name}"), &json!({"status": status})));
        cluster
    }

    /// Adds a pod of the Deployment `workload` for each of the times that one `took`, and returns the last one's path.
    fn run(&self, workload: &str, node: &str, container: &Value, took: &[i64]) -> String {
        let ((namespace, name), mut path) = (workload.split_once('/').unwrap(), String::new());
        let owner = json!({"kind": "ReplicaSet", "name": format!("{name}-abc"), "controller": true});
        let metadata =
            json!({"labels": {"pod-template-hash": "abc"}, "ownerReferences": [owner], "creationTimestamp": at(0)});
        for took in took {
            let status = json!({
                "conditions": [{"type": "ContainersReady", "status": "True", "lastTransitionTime": at(*took)}],
                "containerStatuses": [{"name": "app", "state": {"running": {"startedAt": at(0)}}}],
            });
            path = format!("/api/v1/namespaces/{namespace}/pods/{name}-{}", self.history("").len());
            self.patch(
                &path,
                &json!({"metadata": metadata, "spec": {"nodeName": node, "containers": [container]}, "status": status}),
            );
        }
        path
    }

    async fn scan(&self, flags: &str) -> Value {
        self.plugin(format!("scan --json {flags}").trim()).await.unwrap().parse().unwrap()
    }
}

fn of<'a>(scan: &'a Value, workload: &str) -> &'a Value {
    scan["workloads"].as_array().unwrap().iter().find(|it| it["workload"] == workload).unwrap()
}

#[tokio::test]
async fn it_ranks_the_workloads_replays_the_worst_node_and_says_what_to_type() {
    let cluster = Cluster::with_nodes(&["a", "b"]).await;
    for name in ["cart", "mail", "orders", "search"] {
        cluster.run(&format!("shop/{name}"), "a", &app(60), &[30, 31, 33]);
    }
    cluster.run("shop/tight", "a", &app(60), &[58]);
    cluster.run("shop/loose", "a", &app(900), &[30]);
    cluster.run("web/proxy", "b", &app(20), &[1, 1]);

    let scan = cluster.scan("").await;
    let risks = Vec::from_iter(scan["workloads"].as_array().unwrap().iter().map(|it| it["risk"].as_str().unwrap()));
    assert_eq!(risks, ["likely", "likely", "likely", "likely", "likely", "low", "low"]);
    assert_eq!(
        (&scan["workloads"][0]["workload"], &of(&scan, "shop/cart")["room"]),
        (&json!("shop/tight"), &json!(2.0))
    );
    let storm = &scan["storms"][0];
    let kills = |mode: &str| storm[mode]["kills"][0].as_u64().unwrap();
    assert!(storm["node"] == "a" && kills("simulated_unpaced") >= 12 && kills("simulated_paced") == 0, "{storm}");

    let text = cluster.plugin("scan").await.unwrap();
    for words in [
        "(simulated)",
        "2 nodes can be paced. The kubelets are 1.33.4.",
        "The rollout: of 2 nodes: 0 would wait",
        "Give container app of shop/tight a startupProbe",
        "helm install cripace",
    ] {
        assert!(text.contains(words), "{text}");
    }
    assert!(text.lines().count() <= 30 && !text.contains("of shop/cart a startupProbe"), "{text}");
    let text = cluster.plugin("scan -n web").await.unwrap();
    assert!(text.contains("This namespace does not need cripace") && !text.contains("shop/"), "{text}");
    assert!(cluster.requests().iter().all(|it| it.starts_with("GET ") && !it.contains("watch")));
}

#[tokio::test]
async fn a_start_that_cannot_be_timed_is_unknown_and_a_spoiled_replica_changes_nothing() {
    let (cluster, tcp) = (Cluster::with_nodes(&["a"]).await, json!({"tcpSocket": {"port": 80}, "periodSeconds": 1}));
    let all_tcp = with(
        with(app(60), "readinessProbe", tcp.clone()),
        "livenessProbe",
        with(tcp.clone(), "failureThreshold", json!(60)),
    );
    let cases = [
        ("flapped", app(60), vec![3000, 12, 50], json!(12.0)),
        ("all-flapped", app(60), vec![3000, 200], Value::Null),
        ("stale", app(60), vec![-5], Value::Null),
        ("unprobed", with(app(60), "readinessProbe", Value::Null), vec![1], Value::Null),
        ("early-port", with(app(60), "readinessProbe", tcp), vec![9], Value::Null),
        ("quick-port", all_tcp.clone(), vec![1], Value::Null),
        ("slow-port", all_tcp, vec![20], json!(20.0)),
    ];
    cases
        .iter()
        .for_each(|(name, container, took, _)| drop(cluster.run(&format!("shop/{name}"), "a", container, took)));
    let scan = cluster.scan("").await;
    for (name, _, _, seconds) in cases {
        let it = of(&scan, &format!("shop/{name}"));
        assert!(it["start_seconds"] == seconds && (it["risk"] == "unknown") == seconds.is_null(), "{it}");
    }
    assert!(!cluster.plugin("scan").await.unwrap().contains("does not need"));
}

#[tokio::test]
async fn the_largest_and_smallest_values_that_a_pod_may_have_are_scanned() {
    let cluster = Cluster::with_nodes(&["a"]).await;
    for (place, (number, cpu)) in [(i32::MAX, "1m"), (0, "9000"), (1, "0")].into_iter().enumerate() {
        let probe =
            json!({"exec": {}, "initialDelaySeconds": number, "periodSeconds": number, "failureThreshold": number});
        let resources = json!({"limits": {"cpu": cpu}, "requests": {"cpu": cpu}});
        for field in ["startupProbe", "readinessProbe", "livenessProbe"] {
            let container = with(with(app(60), field, probe.clone()), "resources", resources.clone());
            cluster.run(&format!("shop/{}-{place}", field.to_lowercase()), "a", &container, &[2]);
        }
    }
    let text = cluster.plugin("scan").await.unwrap();
    assert!(text.contains("Of 9 workloads") && !text.contains("NaN") && !text.contains("inf"), "{text}");
}

#[tokio::test]
async fn only_a_run_that_was_stopped_when_its_probe_was_due_is_a_kill() {
    let cluster = Cluster::with_nodes(&["a"]).await;
    let cases = [
        (62, 143, "Error", true),
        (62, 137, "OOMKilled", false),
        (62, 1, "Error", false),
        (20, 143, "Error", false),
        (900, 143, "Error", false),
    ];
    for (place, (age, code, reason, _)) in cases.iter().enumerate() {
        let end = json!({"startedAt": at(-*age), "finishedAt": at(0), "exitCode": code, "reason": reason});
        let status =
            json!({"name": "app", "state": {"running": {"startedAt": at(0)}}, "lastState": {"terminated": end}});
        cluster.patch(
            &cluster.run(&format!("shop/{place}"), "a", &app(60), &[3]),
            &json!({"status": {"containerStatuses": [status]}}),
        );
    }
    let scan = cluster.scan("").await;
    for (place, (.., is_kill)) in cases.iter().enumerate() {
        let it = of(&scan, &format!("shop/{place}"));
        assert!(it["killed_seconds_ago"].is_number() == *is_kill && (it["risk"] == "likely") == *is_kill, "{it}");
    }
}

#[tokio::test]
async fn it_says_what_a_missing_right_has_left_out_and_which_nodes_cannot_be_paced() {
    let cluster = Cluster::with_nodes(&["a", "b", "c"]).await;
    cluster.patch("/api/v1/nodes/b", &json!({"status": {"nodeInfo": {"osImage": "Bottlerocket OS 1.40"}}}));
    cluster.patch("/api/v1/nodes/c", &json!({"status": {"nodeInfo": {"kubeletVersion": "v1.29.1"}}}));
    cluster.run("shop/cart\u{1b}[2J", "a", &app(60), &[2]);
    for (forbidden, words) in [
        ("/apis/apps", "1 node with Bottlerocket can only be observed.\n  1 node with a kubelet before 1.31"),
        ("/apis/policy", "The rollout is left out, since you cannot list poddisruptionbudgets."),
        ("/api/v1/pods", "all namespaces but shop are left out"),
        ("/api/v1/nodes", "You may not list nodes"),
    ] {
        cluster.forbid(&format!("GET {forbidden}"));
        let text = cluster.plugin("scan").await.unwrap();
        assert!(text.contains(words) && text.contains(r"shop/cart\u{1b}") && !text.contains('\u{1b}'), "{text}");
        assert_eq!(text.contains("does not need"), forbidden.starts_with("/apis"), "{text}");
    }
    cluster.forbid("GET /api/v1/namespaces/shop/pods");
    assert!(cluster.plugin("scan").await.unwrap_err().contains("cannot list pods"));
}

#[tokio::test]
async fn the_controller_shares_each_containers_reading_and_keeps_it_when_a_kubelet_spoils_it() {
    let cluster = Cluster::without_controller().await;
    let path = cluster.run("shop/cart", "a", &app(300), &[42]);
    let ran = |name: &str, state: Value| json!({"name": name, "state": state});
    let inits =
        [json!({"name": "migrate"}), json!({"name": "mesh", "restartPolicy": "Always", "startupProbe": http(1)})];
    let statuses = [
        ran("migrate", json!({"terminated": {"exitCode": 0, "startedAt": at(-12), "finishedAt": at(-3)}})),
        ran("mesh", json!({"running": {"startedAt": at(-2)}})),
    ];
    cluster.patch(&path, &json!({"spec": {"initContainers": inits}, "status": {"initContainerStatuses": statuses}}));
    let shared = || {
        let parts = cluster.history("/apis/fleet.cripace/v1/fleetweights").into_iter();
        let weights = parts
            .flat_map(|mut it| serde_json::from_value::<FleetWeights>(it["spec"].take()).unwrap().weights().unwrap());
        Vec::from_iter(weights.map(|it| format!("{} {} {:.1}", it.workload, it.container, it.cpu_seconds)))
    };
    let _controller = cluster.controller("first", "--records --share-weights");
    until("the reading", async || shared().pop()).await;
    let later = json!([{"type": "ContainersReady", "status": "True", "lastTransitionTime": at(250)}]);
    cluster.patch(&path, &json!({"status": {"conditions": later}}));
    cluster.run("shop/blind", "a", &with(app(60), "readinessProbe", Value::Null), &[1]);
    cluster.run("shop/mail", "a", &with(app(60), "resources", json!({"limits": {"cpu": "500m"}})), &[21]);
    until("the next one", async || (shared().len() > 3).then_some(())).await;
    assert_eq!(shared(), ["shop/cart app 82.0", "shop/cart mesh 0.4", "shop/cart migrate 17.0", "shop/mail app 10.0"]);
}
