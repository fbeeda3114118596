//! Several agents, and the Lease that they share.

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
    assert_eq!(cluster.turns().pop().unwrap()["installed"], 5);
}

#[tokio::test]
async fn two_rollbacks_halt_a_pool_until_the_lease_is_deleted() {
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
    cluster.delete(LEASE);
    all_become(&agents, "active").await;
}

#[tokio::test]
async fn one_odd_node_stops_no_other_even_if_the_last_release_halted_for_it() {
    let cluster = Cluster::with_chart().await;
    let halted = json!({"version": 1, "halted": {"node": "node-0", "job": "install", "reason": "it was odd"}});
    cluster.patch(LEASE, &json!({"metadata": {"annotations": {"cripace/rollout": halted.to_string()}}}));
    let mut agents = agents(&cluster, 2).await;
    start_all(&mut agents).await;
    agents[0].becomes("rolled-back").await;
    agents[1].becomes("active").await;
    assert_eq!(agents[0].machine.starts(), [DIRECT]);
    until("the reason", async || cluster.events().contains("it was odd").then_some(())).await;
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
    assert!(agents.iter().map(|agent| agent.machine.disk()).eq(before) && cluster.turns().is_empty());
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
    assert!(cluster.events().contains("kubelet 1.29 is too old") && agents[0].get("/readyz").await.contains(" 503 "));
}

#[tokio::test]
async fn a_turn_that_runs_out_is_a_failure_unless_its_node_is_deleted() {
    for (exists, results) in [(true, json!([true, false])), (false, json!([false]))] {
        let cluster = Cluster::with_chart().await;
        let turns = include_str!("fixtures/rollout-v1.json");
        cluster.patch(LEASE, &json!({"metadata": {"annotations": {"cripace/rollout": turns}}}));
        if exists {
            cluster.patch("/api/v1/nodes/gone", &json!({}));
        }
        Agent::started(&cluster, "a").await.becomes("active").await;
        assert_eq!(cluster.turns().pop().unwrap()["pools"][""], results);
    }
}

#[tokio::test]
async fn removal_restores_every_reachable_node_even_after_a_halt() {
    let cluster = Cluster::with_chart().await;
    let mut agents = agents(&cluster, 3).await;
    start_all(&mut agents).await;
    all_become(&agents, "active").await;
    let halted = json!({"version": 1, "halted": {"node": "x", "job": "install", "reason": "y"}}).to_string();
    cluster.patch(LEASE, &json!({"metadata": {"annotations": {"cripace/rollout": halted}}}));
    agents[0].stop().await;
    cluster.patch(&agents[0].node(), &json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));

    let output = agents[1].command("--remove-all").output().await.unwrap();
    assert!(output.status.success() && String::from_utf8(output.stderr).unwrap().contains("node=\"node-0\""));
    let restored =
        agents.iter().map(|agent| agent.machine.working().unwrap() == DIRECT && !agent.machine.path(BINARY).exists());
    assert_eq!(restored.collect::<Vec<_>>(), [false, true, true]);
}

#[tokio::test]
async fn removal_stops_at_a_kubelet_that_does_not_come_back_and_says_so() {
    let cluster = Cluster::with_chart().await;
    let mut agents = agents(&cluster, 2).await;
    start_all(&mut agents).await;
    all_become(&agents, "active").await;
    cluster.configure("rollout: {kubeletTimeout: 1s}");
    agents.iter().for_each(|agent| agent.machine.write("/fake/kubelet.dies", ""));
    let error = output(&mut agents[0].command("--remove-all")).await.unwrap_err();
    assert!(error.contains("cripace is still on node-0, node-1"), "{error}");
    assert_eq!(agents.iter().filter(|agent| agent.machine.working().is_some()).count(), 1);
}
