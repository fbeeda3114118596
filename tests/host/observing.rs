//! An agent on a node that is not switched.

use std::path::Path;

use serde_json::json;

use crate::{cluster::Cluster, fleet::*, machine::*, support::until};

const STATE: &str = "var/lib/cripace";

async fn is_observed(agent: &Agent) {
    let socket = agent.machine.path("/var/lib/cripace/observer.sock.ctl");
    until("the observer", async || socket.exists().then_some(())).await;
}

#[tokio::test]
async fn observe_mode_writes_only_its_own_folder_and_a_removal_takes_that_away() {
    let cluster = Cluster::with_chart().await;
    cluster.configure("config: {mode: observe}");
    let mut agent = Agent::new(&cluster, "a").await;
    let (before, log) = (agent.machine.disk(), agent.machine.read("/fake/log"));
    agent.start("--records").await;
    agent.becomes("observing").await;
    let record = || cluster.get("/apis/fleet.cripace/v1/pacednodes/a");
    until("its mode", async || (record()["spec"]["mode"] == "observe").then_some(())).await;
    assert!(agent.get("/readyz").await.contains(" 200 ") && cluster.has_given_no_turn());

    cluster.set("state", "absent");
    agent.becomes("absent").await;
    assert_eq!((agent.machine.disk(), agent.machine.read("/fake/log")), (before, log));
    assert!(!agent.machine.path("/run/cripace").exists());
}

#[tokio::test]
async fn a_node_is_switched_when_the_mode_is_enforce_and_keeps_its_proxy_when_it_is_observe_again() {
    let cluster = Cluster::with_chart().await;
    cluster.configure("config: {mode: observe}");
    let agent = Agent::started(&cluster, "a").await;
    is_observed(&agent).await;
    cluster.configure("");
    agent.becomes("active").await;
    assert!(!agent.machine.disk().contains_key(&Path::new(STATE).join("observer.sock.ctl")));

    cluster.configure("config: {mode: observe}");
    agent.is_configured_with("mode = \"observe\"").await;
    assert_eq!((agent.state().as_str(), agent.machine.starts()), ("active", [DIRECT, OURS].map(str::to_owned).into()));
}

#[tokio::test]
async fn a_node_that_waits_or_cannot_be_switched_is_observed_while_the_mode_is_enforce() {
    let cluster = Cluster::without_controller().await;
    for (name, system, state) in [("a", "Debian", "waiting"), ("b", "Talos (v1.11.0)", "unsupported")] {
        let mut agent = Agent::new(&cluster, name).await;
        cluster.patch(&agent.node(), &json!({"status": {"nodeInfo": {"osImage": system}}}));
        agent.start("--records").await;
        agent.becomes(state).await;
        assert!(agent.get("/readyz").await.contains(" 200 "), "{state}");
        let record = || cluster.get(&format!("/apis/fleet.cripace/v1/pacednodes/{name}"));
        until("its mode", async || (record()["spec"]["mode"] == "observe").then_some(())).await;
    }
}

#[tokio::test]
async fn an_observer_that_cannot_watch_its_pods_says_so_and_counts_nothing() {
    let cluster = Cluster::without_controller().await;
    cluster.configure("config: {mode: observe}");
    cluster.forbid("GET /api/v1/pods");
    let mut agent = Agent::new(&cluster, "a").await;
    agent.start("--records --daemon-metrics 127.0.0.1:0").await;
    let record = || cluster.get("/apis/fleet.cripace/v1/pacednodes/a")["spec"].take();
    until("its record", async || (record()["unwatched"] == true).then_some(())).await;
    assert_eq!(record()["reason"], "it cannot watch its pods, so it counts no kills");
    let log = agent.machine.read("/fake/agent.log");
    let metrics = page(log.split_once("observing, with").unwrap().1, "/metrics").await;
    assert!(metrics.contains("\ncripace_watch_up 0"), "{metrics}");
    assert!(["probe_kills", "storms_total", "cripace_pods"].iter().all(|it| !metrics.contains(it)), "{metrics}");
}
