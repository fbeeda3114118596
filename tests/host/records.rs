//! The records that an agent keeps in the cluster, and the kubectl plugin that reads them.

use std::{fs, os::unix::fs::symlink, time::Duration};

use cripace_core::{
    config::Weight,
    storm::{self, Storm},
};
use cripace_fleet::resources::{NodeWeights, StormRecord};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{
    cluster::Cluster,
    fleet::{Agent, labels},
    support::{
        kernel::write,
        node::{Node, output},
        pod::Pod,
        until,
    },
};

pub const RECORDS: &str = "/apis/fleet.cripace/v1";

impl Cluster {
    /// `kubectl cripace ...`
    pub async fn plugin(&self, arguments: &str) -> Result<String, String> {
        let folder = tempfile::tempdir().unwrap();
        let config = json!({
            "clusters": [{"name": "it", "cluster": {"server": format!("http://{}", self.address)}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "namespace": "shop"}}],
            "current-context": "it",
        });
        let (plugin, kubeconfig) = (folder.path().join("kubectl-cripace"), folder.path().join("config"));
        fs::write(&kubeconfig, config.to_string()).unwrap();
        symlink(env!("CARGO_BIN_EXE_cripace"), &plugin).unwrap();
        output(Command::new(plugin).env_clear().env("KUBECONFIG", kubeconfig).args(arguments.split(' '))).await
    }

    pub fn record(&self, path: &str, spec: impl serde::Serialize) {
        self.patch(&format!("{RECORDS}/{path}"), &json!({"spec": spec}));
    }

    /// `state` is that of the agent's container.
    pub fn agent_pod(&self, node: &str, state: Value) {
        let status =
            json!({"name": "agent", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
        let spec = json!({"nodeName": node, "containers": []});
        let pod =
            json!({"metadata": {"labels": labels("agent")}, "spec": spec, "status": {"containerStatuses": [status]}});
        self.patch(&format!("/api/v1/namespaces/cripace/pods/{node}"), &pod);
    }

    pub fn annotate(&self, node: &str, annotations: Value) {
        self.patch(&format!("/api/v1/nodes/{node}"), &json!({"metadata": {"annotations": annotations}}));
    }

    fn old_storm(&self, name: &str, hours_ago: i64, pods: usize) {
        let began = jiff::Timestamp::now().as_second() - hours_ago * 3600;
        let storm =
            Storm { began, mode: "enforce".to_owned(), pods: vec![Default::default(); pods], ..Storm::default() };
        self.record(&format!("storms/{name}"), StormRecord::new("a", "", storm, false).unwrap());
    }
}

#[tokio::test]
async fn a_nodes_state_and_storm_reach_the_cluster_in_the_place_of_the_storm_least_worth_keeping() {
    let (cluster, (daemon, kubelet)) = (Cluster::with_chart().await, Node::start("mode = 'observe'").await);
    cluster.configure("pools: [{name: batch, nodeSelector: {}, config: {pacing: {exempt_namespaces: []}}}]");
    (0..8).for_each(|place| cluster.old_storm(&format!("a.{place}"), 20 - place, if place == 2 { 5 } else { 50 }));
    let mut agent = Agent::new(&cluster, "a").await;
    cluster.patch(&agent.node(), &json!({"metadata": {"uid": "node-uid"}}));
    symlink(format!("{}.ctl", daemon.listen), agent.machine.path("/fake/daemon.ctl")).unwrap();
    agent.start("--records --daemon-socket /fake/daemon").await;
    cluster.agent_pod("a", json!({"running": {}}));
    agent.becomes("active").await;
    for name in ["cart", "b", "c", "d", "e"] {
        kubelet.launch(&Pod::new(name)).await;
    }
    let storm = || cluster.get(&format!("{RECORDS}/storms/a.2"));
    until("the storm", async || (storm()["spec"]["mode"] == "observe").then_some(())).await;
    assert!(storm()["spec"]["pool"] == "batch" && storm()["metadata"]["ownerReferences"].is_null(), "{}", storm());

    let status = async || cluster.plugin("status").await.ok().filter(|text| text.contains("1 active"));
    let text = until("the node's state", status).await;
    let row: Vec<&str> = text.lines().nth(1).unwrap().split_whitespace().collect();
    assert!(
        row.starts_with(&["a", "active", "batch", "observe", "0"]) && text.contains("kube-system is not exempt"),
        "{text}"
    );
    assert_eq!(cluster.get(&format!("{RECORDS}/pacednodes/a"))["metadata"]["ownerReferences"][0]["uid"], "node-uid");

    let report: Value = cluster.plugin("report --since 1h --json").await.unwrap().parse().unwrap();
    assert_eq!((report["storms"].as_array().unwrap().len(), &report["totals"]["observe"]["pods"]), (1, &json!(5)));
    assert!(cluster.plugin("report --since 2d --out -").await.unwrap().contains("8 storms on 1 node"));
    assert!(cluster.plugin("report --pool other").await.unwrap_err().contains("of 8 in the cluster"));
    assert!(cluster.plugin("report --since 1,5h").await.unwrap_err().contains("the comma"));
    assert!(
        cluster.plugin("explain shop/cart").await.unwrap().contains("one of 5 pods in a storm on a, in mode observe")
    );
    assert!(cluster.plugin("explain shop/other").await.unwrap_err().contains("no event and no recorded storm"));
}

#[tokio::test]
async fn a_pod_that_waits_is_explained_from_its_events_alone_and_their_text_stays_text() {
    let cluster = Cluster::start().await;
    let event = json!({
        "involvedObject": {"kind": "Pod", "name": "cart", "uid": "1"}, "reportingComponent": "cripace", "reason": "StartQueued",
        "message": "It is number 3\u{1b}[2J.", "lastTimestamp": "2026-01-01T00:00:00Z", "source": {"host": "a"},
    });
    cluster.patch("/api/v1/namespaces/shop/events/one", &event);
    let text = cluster.plugin("explain shop/cart").await.unwrap();
    assert!(text.contains(r"As of 2026-01-01T00:00:00.0Z: It is number 3\u{1b}[2J."), "{text}");
}

#[tokio::test]
async fn a_node_whose_agent_has_stopped_writing_is_not_shown_as_active() {
    let cluster = Cluster::start().await;
    cluster.record("pacednodes/a", json!({"node": "a", "state": "active", "updated": "2020-01-01T00:00:00Z"}));
    cluster.agent_pod("a", json!({"running": {}}));
    assert!(cluster.plugin("status").await.unwrap().contains("Nodes: 1 silent."));

    cluster.record("pacednodes/a", json!({"updated": jiff::Timestamp::now().to_string()}));
    let failing = json!({"running": null, "waiting": {"reason": "ImagePullBackOff"}});
    ["a", "never-recorded"].into_iter().for_each(|node| cluster.agent_pod(node, failing.clone()));
    let text = cluster.plugin("status").await.unwrap();
    assert!(text.contains("Nodes: 2 agent-down.") && text.contains("not running (ImagePullBackOff)"), "{text}");
}

#[tokio::test]
async fn a_pause_annotates_the_chosen_nodes_and_names_those_that_do_not_confirm() {
    let cluster = Cluster::start().await;
    for (node, pool) in [("a", "web"), ("b", "batch")] {
        cluster.record(&format!("pacednodes/{node}"), json!({"node": node, "pool": pool, "state": "active"}));
    }
    cluster.annotate("a", json!({"cripace/pause-confirmed": "true"}));
    ["b", "control-plane"].into_iter().for_each(|node| cluster.annotate(node, json!({})));
    let is_paused =
        |node| cluster.get(&format!("/api/v1/nodes/{node}"))["metadata"]["annotations"]["cripace/paused"] == "true";
    let paused = || ["a", "b", "control-plane"].map(is_paused);

    assert_eq!(cluster.plugin("pause --pool web").await.unwrap(), "Paused on 1 node.\n");
    assert_eq!(paused(), [true, false, false]);
    let complaint = cluster.plugin("pause --timeout 1s").await.unwrap_err();
    let expected = "Paused on 1 node. No daemon is known on control-plane. These did not confirm: b.";
    assert!(complaint.contains(expected) && paused() == [true; 3], "{complaint}");
    let text = cluster.plugin("resume --node b").await.unwrap();
    assert_eq!(text, "Resumed on 0 nodes. No pause had been confirmed on b.\n");
    assert_eq!(paused(), [true, false, true]);
    assert!(cluster.plugin("pause --pool nowhere").await.unwrap_err().contains("no node fits"));
}

#[tokio::test]
async fn the_fleets_weights_are_the_middle_ones_of_the_usual_image() {
    let cluster = Cluster::start().await;
    assert_eq!(cluster.plugin("weights").await.unwrap(), "# Nothing has been learned yet.\n");
    for (node, image, cpu_seconds) in [("a", "v2", 5.0), ("b", "v2", 90.0), ("c", "v2", 7.0), ("d", "v1", 1.0)] {
        let (workload, container, image) = ("shop/cart".into(), "no".into(), image.into());
        let weight = Weight { workload, container, image, cores: 2.0, cpu_seconds, idle_seconds: 0.0 };
        cluster.record(&format!("nodeweights/{node}"), NodeWeights::new(vec![weight]).unwrap());
    }
    cluster.record("nodeweights/damaged", json!({"data": "QR=="}));
    let text = cluster.plugin("weights").await.unwrap();
    assert!(text.starts_with("# The data of the NodeWeights damaged cannot be read"), "{text}");
    let weight = json!({"workload": "shop/cart", "container": "no", "image": "v2", "cores": 2.0, "cpu_seconds": 7.0, "idle_seconds": 0.0});
    assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap(), json!({"config": {"weights": [weight]}}));
}

#[tokio::test]
async fn storms_are_pruned_by_age_and_then_by_number() {
    let cluster = Cluster::start().await;
    [("gone.0", 200), ("gone.1", 30), ("a.0", 20), ("a.1", 1)]
        .into_iter()
        .for_each(|(name, hours)| cluster.old_storm(name, hours, 5));
    let left =
        || ["gone.0", "gone.1", "a.0", "a.1"].map(|name| !cluster.get(&format!("{RECORDS}/storms/{name}")).is_null());
    for (flags, expected) in [("", [false, true, true, true]), ("--max-storms 2", [false, false, true, true])] {
        let _controller = cluster.controller("only", &format!("--records {flags}"));
        until(flags, async || (left() == expected).then_some(())).await;
    }
}

#[tokio::test]
async fn a_pod_is_found_by_its_namespace_in_any_spelling_and_never_taken_for_an_earlier_one_of_its_name() {
    let cluster = Cluster::start().await;
    let event = json!({
        "involvedObject": {"kind": "Pod", "name": "db-0", "uid": "old"}, "reportingComponent": "cripace", "reason": "StartQueued",
        "message": "It is number 3.", "lastTimestamp": "2026-01-01T00:00:05Z", "firstTimestamp": "2026-01-01T00:00:00Z",
    });
    cluster.patch("/api/v1/namespaces/shop/events/one", &event);
    let pod =
        storm::PodTrack { namespace: "shop".to_owned(), ..storm::PodTrack::of("db-0", Duration::ZERO, &[], None) };
    let storm = Storm { began: 1_767_225_600, seconds: 60.0, pods: vec![pod], ..Storm::default() };
    cluster.record("storms/a.0", StormRecord::new("a", "", storm, false).unwrap());
    for spelling in ["db-0", "shop/db-0", "db-0 -n shop", "--namespace=shop pod/db-0"] {
        let text = cluster.plugin(&format!("explain {spelling}")).await.unwrap();
        assert!(text.contains("number 3") && text.contains("in a storm on a"), "{text}");
    }
    assert!(cluster.plugin("explain shop/db-0 -n other").await.unwrap_err().contains("two namespaces"));

    let metadata = json!({"uid": "new", "creationTimestamp": "2026-01-01T00:00:30Z"});
    cluster.patch("/api/v1/namespaces/shop/pods/db-0", &json!({"metadata": metadata}));
    let text = cluster.plugin("explain db-0").await.unwrap();
    assert!(text.contains("has not held this pod") && !text.contains("number 3"), "{text}");
}

#[tokio::test]
async fn every_finished_storm_and_the_weights_reach_the_cluster_while_another_storm_goes_on() {
    let (cluster, mut daemon) = (Cluster::with_chart().await, Node::new("mode = 'observe'"));
    let finished = [1, 2, 3].map(|began| Storm { began, mode: "enforce".to_owned(), ..Storm::default() });
    write(&daemon.path("state/storms.json"), &json!({"version": 1, "storms": finished}).to_string());
    let kubelet = daemon.boot().await;
    daemon.start_with_work(&kubelet, "learned").await;
    for name in ["a", "b", "c", "d", "e"] {
        kubelet.launch(&Pod::new(name)).await;
    }
    let mut agent = Agent::new(&cluster, "a").await;
    symlink(format!("{}.ctl", daemon.listen), agent.machine.path("/fake/daemon.ctl")).unwrap();
    agent.start("--records --daemon-socket /fake/daemon").await;
    until("the weights", async || cluster.history(&format!("{RECORDS}/nodeweights/")).pop()).await;
    let storms = cluster.history(&format!("{RECORDS}/storms/"));
    let count = |ongoing: bool| storms.iter().filter(|it| it["spec"]["ongoing"] == ongoing).count();
    assert!(count(false) == 3 && count(true) > 0, "{storms:?}");
    assert!(cluster.plugin("report --out -").await.unwrap().contains("Not over when last recorded: 1 storm."));
}

#[tokio::test]
async fn a_resume_counts_no_node_that_another_switch_pauses_or_that_has_no_daemon() {
    let cluster = Cluster::start().await;
    for (node, switches) in [("a", &[][..]), ("b", &["settings"]), ("c", &["command"])] {
        cluster.record(&format!("pacednodes/{node}"), json!({"node": node, "state": "active", "paused_by": switches}));
        cluster.annotate(node, json!({"cripace/paused": "true", "cripace/pause-confirmed": "true"}));
    }
    cluster.annotate("control-plane", json!({"cripace/paused": "true"}));
    let daemons = async {
        let is_paused = || cluster.get("/api/v1/nodes/a")["metadata"]["annotations"]["cripace/paused"] == "true";
        until("the resume", async || (!is_paused()).then_some(())).await;
        ["a", "b", "c"].iter().for_each(|node| cluster.annotate(node, json!({"cripace/pause-confirmed": null})));
    };
    let expected = "Resumed on 1 node. No daemon is known on control-plane. `cripace pause` was run on the node, and \
                    still pauses c. `paused` in the chart's values still pauses b.\n";
    assert_eq!(tokio::join!(cluster.plugin("resume"), daemons).0.unwrap(), expected);
}

#[tokio::test]
async fn the_status_and_the_report_say_which_nodes_are_not_paced_and_which_count_no_kills() {
    let cluster = Cluster::start().await;
    for (node, state, mode) in [("a", "active", "enforce"), ("b", "waiting", "observe"), ("c", "active", "")] {
        let updated = jiff::Timestamp::now().to_string();
        let record = json!({"node": node, "state": state, "mode": mode, "unwatched": node == "b", "updated": updated});
        cluster.record(&format!("pacednodes/{node}"), record);
        cluster.agent_pod(node, json!({"running": {}}));
    }
    let (status, no_storms) = (cluster.plugin("status").await.unwrap(), cluster.plugin("report").await.unwrap_err());
    assert_eq!(
        Vec::from_iter(status.lines().nth(3).unwrap().split_whitespace().take(6)),
        ["c", "active", "-", "-", "-", "-"]
    );
    let began = jiff::Timestamp::now().as_second();
    let storm = Storm { began, mode: "observe".to_owned(), unwatched: true, ..Storm::default() };
    let record = StormRecord { state: "waiting".to_owned(), ..StormRecord::new("b", "", storm, false).unwrap() };
    cluster.record("storms/b.0", record);
    let page = cluster.plugin("report --out -").await.unwrap();
    for (text, when) in [(&status, ""), (&no_storms, " now"), (&page, " now")] {
        assert!(text.contains(&format!("Not paced{when}: 1 of 3 nodes (1 waiting to be switched).")), "{text}");
        assert!(text.contains("Kills are unknown on 2 nodes, where cripace does not see the pods: b, c."), "{text}");
    }
    assert!(
        page.contains("the node was in the state waiting") && page.contains("an unknown number of kills"),
        "{page}"
    );
    assert!(!page.contains("0 kills"), "{page}");
}
