//! Several agents, and the controller that gives them their turns.

use serde_json::json;

use crate::{
    cluster::Cluster,
    fleet::*,
    machine::*,
    support::{node::output, until},
};

async fn agents(cluster: &Cluster, count: usize) -> Vec<Agent> {
    let mut agents = Vec::new();
    for index in 0..count {
        agents.push(Agent::new(cluster, &format!("node-{index}")).await);
    }
    agents
}

async fn start_all(agents: &mut [Agent]) {
    for agent in agents {
        agent.start("").await;
    }
}

async fn all_become(agents: &[Agent], state: &str) {
    for agent in agents {
        agent.becomes(state).await;
    }
}

#[tokio::test]
async fn one_node_goes_first_and_then_no_more_than_the_limit() {
    let cluster = Cluster::with_chart().await;
    cluster.configure("rollout: {maxNodes: 2}");
    let mut agents = agents(&cluster, 5).await;
    start_all(&mut agents).await;
    all_become(&agents, "active").await;
    for turns in cluster.turns() {
        let limit = if turns["installed"] == 0 { 1 } else { 2 };
        assert!(turns["holders"].as_object().unwrap().len() <= limit, "{turns}");
    }
    until("the count", async || (cluster.turns().pop().unwrap()["installed"] == 5).then_some(())).await;
    let is_tidy = |agent: &Agent| {
        [agent.node(), agent.pod()]
            .iter()
            .all(|it| !cluster.get(it)["metadata"]["annotations"].to_string().contains("cripace/"))
    };
    until("no requests or replies", async || agents.iter().all(is_tidy).then_some(())).await;
}

#[tokio::test]
async fn two_rollbacks_halt_a_pool_until_it_is_resumed() {
    let cluster = Cluster::with_chart().await;
    cluster.configure("rollout: {kubeletTimeout: 1s}");
    let mut agents = agents(&cluster, 3).await;
    agents.iter().for_each(|agent| agent.machine.write("/fake/kubelet.dies-with-cripace", ""));
    start_all(&mut agents).await;
    until("a halt", async || {
        let mut states: Vec<String> = agents.iter().map(Agent::state).collect();
        states.sort();
        (states == ["halted", "rolled-back", "rolled-back"]).then_some(())
    })
    .await;
    assert_eq!(agents.iter().map(|agent| agent.machine.starts().len() - 1).sum::<usize>(), 4);
    assert!(agents.iter().all(|agent| agent.machine.working().unwrap() == DIRECT));
    let why = "2 of this pool's last 2 installs failed; on node-";
    until("the reason", async || cluster.events().contains(why).then_some(())).await;
    cluster.configure("pools: [{name: sound, nodeSelector: {pool: other}}]");
    Agent::started(&cluster, "other").await.becomes("active").await;

    agents.iter().for_each(|it| std::fs::remove_file(it.machine.path("/fake/kubelet.dies-with-cripace")).unwrap());
    let status = cluster.rollout("status").await;
    assert!(
        ["1 halted, 2 rolled-back", "The rollout is halted: 2 of", "in the pod first"]
            .iter()
            .all(|it| status.contains(it)),
        "{status}"
    );
    assert_eq!(cluster.rollout("resume").await, "The rollout goes on, and 2 failed nodes will try again.\n");
    all_become(&agents, "active").await;
}

#[tokio::test]
async fn a_rollout_that_an_earlier_release_halted_stays_halted_until_its_lease_is_deleted() {
    let one = json!({"version": 1, "halted": {"node": "gone", "job": "install", "reason": "it was odd"}});
    for turns in [&one.to_string(), include_str!("fixtures/rollout-halted-v1.json")] {
        let cluster = Cluster::without_controller().await;
        cluster.set_turns(turns);
        let _controller = cluster.controller("first", "");
        let mut agents = agents(&cluster, 2).await;
        agents[1].join_now();
        start_all(&mut agents).await;
        all_become(&agents, "halted").await;
        until("the reason", async || cluster.events().contains("it was odd").then_some(())).await;
        assert!(agents.iter().all(|agent| agent.machine.starts() == [DIRECT]));
        cluster.delete(LEASE);
        all_become(&agents, "active").await;
    }
}

#[tokio::test]
async fn with_no_controller_only_a_new_node_that_serves_nothing_is_switched() {
    let cluster = Cluster::without_controller().await;
    let mut agents = agents(&cluster, 3).await;
    agents[..2].iter().for_each(Agent::join_now);
    cluster.serve_from("node-1");
    start_all(&mut agents).await;
    agents[0].becomes("active").await;
    all_become(&agents[1..], "waiting").await;
    assert!(cluster.rollout("status").await.starts_with("No controller is running"));
    assert!(agents[1..].iter().all(|agent| agent.machine.starts() == [DIRECT]));

    cluster.set("state", "absent");
    all_become(&agents, "absent").await;
    assert_eq!(agents[0].machine.starts(), [DIRECT, OURS], "it had no turn, so its kubelet may not be restarted");
}

#[tokio::test]
async fn a_second_controller_takes_over_only_when_the_first_has_gone() {
    let cluster = Cluster::with_chart().await;
    let leads =
        async |name| cluster.controller_page(name, "/metrics").await.contains("\ncripace_controller_leader 1\n");
    until("the first", async || leads("first").await.then_some(())).await;
    let _second = cluster.controller("second", "");
    Agent::started(&cluster, "a").await.becomes("active").await;
    assert!(!cluster.controller_page("second", "/metrics").await.contains("turns"), "only the leader knows them");
    let metrics = cluster.controller_page("first", "/metrics").await;
    for name in metrics.lines().filter(|it| it.starts_with("cripace_")).filter_map(|it| it.split([' ', '{']).next()) {
        assert!(include_str!("../../docs/metrics.md").contains(&format!("| `{name}` |")), "{name}");
    }
    let dashboard = include_str!("../../deploy/monitoring/dashboard.json");
    for name in dashboard.split(['(', ')', '[']).filter(|it| it.starts_with("cripace_controller")) {
        assert!(metrics.contains(&format!("\n{name}")), "the dashboard uses {name}");
    }
    assert!(!(leads("first").await && leads("second").await));
    cluster.controller.lock().unwrap().take();
    until("the second", async || leads("second").await.then_some(())).await;
    Agent::started(&cluster, "b").await.becomes("active").await;
}

#[tokio::test]
async fn a_platform_that_cannot_be_paced_says_so_and_is_ready() {
    let cluster = Cluster::with_chart().await;
    let mut agents = agents(&cluster, 2).await;
    cluster.patch(&agents[0].node(), &json!({"status": {"nodeInfo": {"osImage": "Bottlerocket OS 1.42.0"}}}));
    std::fs::remove_file(agents[1].machine.path("/fake/kubelet.show")).unwrap();
    agents[1].machine.write("/var/lib/k0s/bin/kubelet", "");
    agents[1].machine.write("/fake/account", &agents[1].machine.read("/etc/kubernetes/kubelet.conf"));
    let before: Vec<_> = agents.iter().map(|agent| agent.machine.disk()).collect();
    start_all(&mut agents).await;
    all_become(&agents, "unsupported").await;
    for (agent, name) in agents.iter().zip(["Bottlerocket", "k0s"]) {
        assert!(agent.get("/readyz").await.contains(" 200 "));
        assert!(agent.get("/metrics").await.contains("cripace_agent_state{state=\"unsupported\"} 1\n"));
        until(name, async || cluster.events().contains(&format!("{name} is not supported")).then_some(())).await;
    }
    cluster.set("state", "absent");
    all_become(&agents, "absent").await;
    assert!(agents.iter().map(|agent| agent.machine.disk()).eq(before) && cluster.has_given_no_turn());
}

#[tokio::test]
async fn a_node_that_is_not_supported_halts_nobody() {
    let cluster = Cluster::with_chart().await;
    let mut agents = agents(&cluster, 2).await;
    agents[0].machine.script("/usr/bin/kubelet", "echo Kubernetes v1.29.0");
    agents[0].start("").await;
    agents[0].becomes("unsupported").await;
    agents[1].start("").await;
    agents[1].becomes("active").await;
    assert!(cluster.events().contains("kubelet 1.29 is too old") && agents[0].get("/readyz").await.contains(" 200 "));
}

#[tokio::test]
async fn a_turn_that_runs_out_is_a_failure_unless_its_node_is_deleted() {
    for (exists, results) in [(true, json!([true, false])), (false, json!([false]))] {
        let cluster = Cluster::without_controller().await;
        cluster.set_turns(include_str!("fixtures/rollout-v1.json"));
        if exists {
            cluster.patch("/api/v1/nodes/gone", &json!({}));
        }
        let _controller = cluster.controller("first", "");
        let agent = Agent::started(&cluster, "a").await;
        agent.becomes("active").await;
        until("the results", async || (cluster.turns().pop().unwrap()["pools"][""] == results).then_some(())).await;
    }
}

#[tokio::test]
async fn removal_restores_every_reachable_node_even_after_a_halt() {
    let cluster = Cluster::with_chart().await;
    let mut agents = agents(&cluster, 3).await;
    start_all(&mut agents).await;
    all_become(&agents, "active").await;
    let halted = json!({"version": 1, "halted": {"node": "x", "job": "install", "reason": "y"}}).to_string();
    cluster.set_turns(&halted);
    agents[0].stop().await;
    cluster.patch(&agents[0].node(), &json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));

    let output = agents[1].command("--remove-all").output().await.unwrap();
    assert!(output.status.success() && String::from_utf8(output.stderr).unwrap().contains("node=\"node-0\""));
    let restored = agents.iter().map(|agent| agent.machine.working().is_some() && !agent.machine.path(BINARY).exists());
    assert_eq!(restored.collect::<Vec<_>>(), [false, true, true]);
    assert!(agents.iter().any(|agent| agent.machine.working().unwrap() == DIRECT));
    assert!(cluster.requests().iter().filter(|it| it.contains("%21%3Dabsent")).all(|it| it.contains("limit=")));
}

#[tokio::test]
async fn a_removal_restarts_no_more_kubelets_after_one_that_does_not_come_back_and_names_that_node() {
    let cluster = Cluster::with_chart().await;
    let mut agents = agents(&cluster, 2).await;
    start_all(&mut agents).await;
    all_become(&agents, "active").await;
    cluster.configure("rollout: {kubeletTimeout: 1s}");
    agents.iter().for_each(|agent| agent.machine.write("/fake/kubelet.dies", ""));
    let error = output(&mut agents[0].command("--remove-all")).await.unwrap_err();
    let dead = agents.iter().position(|agent| agent.machine.working().is_none()).unwrap();
    assert!(error.contains(&format!("cripace is still on node-{dead};")), "{error}");
    assert_eq!(agents.iter().filter(|agent| agent.machine.working().is_some()).count(), 1);
}

#[tokio::test]
async fn a_removal_that_kubectl_has_applied_with_the_rest_removes_nothing() {
    let cluster = Cluster::without_controller().await;
    let job = json!({"metadata": {"managedFields": [{"manager": "kubectl-client-side-apply"}]}});
    cluster.patch("/apis/batch/v1/namespaces/cripace/jobs/cripace-uninstall", &job);
    output(&mut Agent::new(&cluster, "a").await.command("--remove-all")).await.unwrap();
    assert!(cluster.get(MAP)["data"]["state"].is_null());
}
